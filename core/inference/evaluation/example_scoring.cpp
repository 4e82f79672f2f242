#include "inference/evaluation/example_scoring.h"

#include "base/text.h"
#include "inference/evaluation/scoring.h"
#include "model/parts.h"
#include "tokenizer/vocabulary.h"

#include <numeric>

namespace ws {
namespace {

template <typename Value>
double meanOver(std::span<const ExampleScore> scores, const Value& valueOf) {
    return std::accumulate(scores.begin(), scores.end(), 0.0,
                           [&](double sum, const ExampleScore& score) { return sum + valueOf(score); }) /
           static_cast<double>(scores.size());
}

Array logProbabilities(const Array& logits) {
    return logits.to(ArrayType::Float64).call("log_softmax.int", {-1});
}

void fillAnswers(const Array& outputs, bool keepsOutputs, std::vector<ExampleScore>& scores,
                 Answer ExampleScore::* side) {
    const auto [peaks, places] = logProbabilities(outputs).callForPair("max.dim", {-1});
    const std::vector<float> probabilities = peaks.call("exp").floats();
    const std::vector<int64_t> best = places.integers();
    for (size_t index = 0; index < scores.size(); ++index) {
        scores[index].*
            side = {best[index], probabilities[index],
                    keepsOutputs ? outputs.select(0, static_cast<int64_t>(index)).floats() : std::vector<float>()};
    }
}

} // namespace

ExampleScorer::ExampleScorer(const EncoderNetwork& original, const EncoderNetwork& edited, const Examples& examples)
    : original_(original), edited_(edited) {
    if (original.classes.size() != edited.classes.size()) {
        const auto answers = [](const EncoderNetwork& network) {
            return network.classes.empty() ? "embeddings" : fmt::format("{} classes", network.classes.size());
        };
        failAt(edited.path, "it gives {} and the other side {}, so they cannot be compared; evaluate each alone.",
               answers(edited), answers(original));
    }
    const auto lowered = [](std::vector<std::string> names) {
        std::ranges::transform(names, names.begin(), lowerCase);
        return names;
    };
    if (const auto own = lowered(original.classes), others = lowered(edited.classes);
        own != others && std::ranges::is_permutation(own, others)) {
        failAt(edited.path, "it has the other side's classes in another order; evaluate each alone.");
    }
    if (!original.classes.empty() && examples.hasLabels() && examples.kind == original.kind) {
        labels_ = classesOfLabels(examples, original.classes);
    }
}

std::vector<ExampleScore> ExampleScorer::score(int64_t first, const Array& original, const Array& edited,
                                               bool keepsOutputs) const {
    std::vector<ExampleScore> scores(static_cast<size_t>(original.size(0)));
    for (size_t index = 0; !labels_.empty() && index < scores.size(); ++index) {
        scores[index].label = labels_[static_cast<size_t>(first) + index];
    }
    requireFiniteOutput(original_, original.to(ArrayType::Float64).call("sum").doubles().front());
    fillAnswers(original, keepsOutputs, scores, &ExampleScore::original);
    if (!edited) {
        return scores;
    }
    if (edited.size(1) != original.size(1)) {
        failAt(edited_.path, "its embeddings have {} and the other side's {}, so they cannot be compared.",
               countOf(edited.size(1), "value"), original.size(1));
    }
    requireFiniteOutput(edited_, edited.to(ArrayType::Float64).call("sum").doubles().front(), true);
    fillAnswers(edited, keepsOutputs, scores, &ExampleScore::edited);
    const Array before = logProbabilities(original);
    const std::vector<float> divergences = (before.call("exp") * (before - logProbabilities(edited))).sum(1).floats();
    const std::vector<float> cosines =
        original.to(ArrayType::Float64).call("cosine_similarity", {edited.to(ArrayType::Float64)}).floats();
    for (size_t index = 0; index < scores.size(); ++index) {
        scores[index].divergence = std::max(divergences[index], 0.F);
        scores[index].cosine = cosines[index];
    }
    return scores;
}

std::optional<double> ExampleScorer::accuracyOf(std::span<const ExampleScore> scores,
                                                Answer ExampleScore::* side) const {
    const auto isRight = [side](const ExampleScore& score) { return score.label == (score.*side).best ? 1 : 0; };
    return labels_.empty() ? std::nullopt : std::optional(meanOver(scores, isRight));
}

Baseline ExampleScorer::baselineOf(std::span<const ExampleScore> scores) const {
    return {original_.classes.empty() ? ModelTask::Embedding : ModelTask::Classification,
            {},
            accuracyOf(scores, &ExampleScore::original)};
}

Damage ExampleScorer::damageOf(std::span<const ExampleScore> scores) const {
    if (original_.classes.empty()) {
        return {.cosine = meanOver(scores, std::mem_fn(&ExampleScore::cosine))};
    }
    const auto agrees = [](const ExampleScore& score) { return score.original.best == score.edited.best ? 1 : 0; };
    return {.meanDivergence = meanOver(scores, std::mem_fn(&ExampleScore::divergence)),
            .topAgreement = meanOver(scores, agrees),
            .accuracy = accuracyOf(scores, &ExampleScore::edited)};
}

ExampleRunner otherSideRunner(Session& session, const Model& original, const EncoderNetwork& before,
                              const Model& edited, EncoderNetwork after, const Examples& examples,
                              std::optional<int64_t> context) {
    const bool readsItself = namingOf(edited) == Naming::Transformers && hasVocabulary(edited.container);
    if (!readsItself) {
        after.text = before.text;
        after.text.longest = std::min(after.text.longest, after.context);
    }
    return {session, after, readsItself ? edited : original, examples, context};
}

RunReport exampleRunReport(const Session& session, const EncoderNetwork& network) {
    RunReport report = session.report();
    if (network.kind == ExampleKind::Pictures) {
        report.tokensPerSecond /= static_cast<double>(network.rowsPerPicture);
        report.counted = "pictures";
    }
    return report;
}

} // namespace ws
