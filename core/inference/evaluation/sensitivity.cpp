#include "inference/evaluation/sensitivity.h"

#include "inference/evaluation/example_scoring.h"
#include "inference/evaluation/scoring.h"
#include "inference/placement.h"
#include "model/tokenizer_fit.h"

namespace ws {
namespace {

/// The embedding is stage 0, the layers follow, and the head is the last.
const std::vector<Module>& modulesOfStage(const Network& network, size_t stage) {
    return stage == 0                      ? network.inputModules
           : stage > network.layers.size() ? network.outputModules
                                           : network.layers[stage - 1].modules;
}

/// By stage, without the damage.
std::map<size_t, PartDamage> editedStages(const Model& original, const Model& edited, const Network& before,
                                          const Network& after) {
    if (before.depth() != after.depth() || before.hidden != after.hidden) {
        fail("The recipe changes the number of layers or their width, so it cannot be applied to one at a time; "
             "switch that step off.");
    }
    std::map<size_t, PartDamage> stages;
    const size_t head = after.layers.size() + 1;
    for (size_t stage = 0; stage <= head; ++stage) {
        const bool isLayer = stage > 0 && stage < head;
        PartDamage found{isLayer      ? fmt::format("Layer {}", stage - 1)
                         : stage == 0 ? "Embedding"
                                      : "Head",
                         isLayer ? std::optional<int64_t>(stage - 1) : std::nullopt,
                         {},
                         {}};
        for (const Module& module : modulesOfStage(after, stage)) {
            const std::vector<size_t> positions =
                module.bias ? std::vector{module.position, module.biasPosition} : std::vector{module.position};
            std::ranges::copy_if(positions, std::back_inserter(found.weights), [&](size_t position) {
                // Translation makes new weights of the experts that it cuts or joins.
                const Weight& weight = edited.weights[position];
                return position < original.weights.size() ? isEdited(weight, original.weights[position])
                                                          : weight.values->key() != weight.reference->key();
            });
        }
        if (!found.weights.empty()) {
            stages.emplace(stage, std::move(found));
        }
    }
    if (stages.empty()) {
        fail("The recipe changes no weight, so no layer is to blame; add a step that does.");
    }
    return stages;
}

/// How many layers `tryEachStage` runs.
int64_t layersTried(const std::map<size_t, PartDamage>& stages, int64_t depth) {
    int64_t layers = 2 * depth;
    for (const auto& [stage, part] : stages) {
        layers += depth + 1 - std::max<int64_t>(static_cast<int64_t>(stage), 1);
    }
    return layers;
}

/// Gets the original's finished states, and those with one part edited, which the runner's head goes with.
using SeeStage = std::function<void(const PartDamage&, const Array& expected, const Output& found)>;

/// `trunk` is the original's first states.
void tryEachStage(const std::map<size_t, PartDamage>& stages, const Runner& plain, const Runner& altered, States trunk,
                  const std::function<States()>& embedAltered, const SeeStage& see) {
    States expected = trunk;
    plain.runFrom(0, expected);
    plain.finish(expected);
    size_t trunkLayers = 0;
    for (const auto& [stage, part] : stages) {
        for (; trunkLayers + 1 < stage; ++trunkLayers) {
            plain.run(static_cast<int64_t>(trunkLayers), trunk);
        }
        States states = stage == 0 ? embedAltered() : trunk;
        if (part.layer) {
            altered.run(*part.layer, states);
        }
        plain.runFrom(static_cast<int64_t>(stage), states);
        const Runner& last = stage > plain.network().layers.size() ? altered : plain;
        last.finish(states);
        see(part, expected.values, {&last, states.values});
    }
}

} // namespace

Sensitivity measureSensitivity(Job& job, const Model& original, const Model& edited, std::string_view text,
                               const RunSettings& settings, const std::function<void(const Sensitivity&)>& onProgress) {
    const Network before = networkOf(job, original);
    const Network after = networkOf(job, edited);
    const std::map<size_t, PartDamage> stages = editedStages(original, edited, before, after);
    std::vector<TokenId> tokens = tokensToScore(job, *fittingTokenizer(job, original), text);

    Sensitivity result;
    const double operations =
        before.operationsPerToken() * static_cast<double>(std::min<size_t>(tokens.size(), 4096) * stages.size());
    runInSession(job, settings, operations, [&](Session& session) {
        session.keepWeightsOnGpu();
        const int64_t context = std::min(contextFor(session, before, settings.context), std::ssize(tokens));
        if (const int64_t most = tokensPerPass(session, before, context); std::ssize(tokens) > most) {
            session.warn(fmt::format("Sensitivity is measured on the text's first {}.", countOf(most, "token")));
            tokens.resize(static_cast<size_t>(most));
        }
        const Runner plain(session, before);
        const Runner altered(session, after);
        const int64_t heads = std::ssize(stages) * (headUnits(before) + headUnits(after));
        job.beginStage("Trying each layer", (layersTried(stages, before.depth()) + heads) * std::ssize(tokens));

        const std::vector<int64_t> lengths = windowLengths(std::ssize(tokens), context);
        result = {{}, stages.size()};
        const SeeStage see = [&](const PartDamage& part, const Array& expected, const Output& found) {
            const std::vector<TokenScore> scores = scoreTokens(tokens, context, {&plain, expected}, found);
            result.original.perplexity = perplexityOf(scores, &TokenScore::loss);
            result.parts.emplace_back(part).damage = damageOf(scores);
            result.run = session.report();
            original.requireUnchanged();
            if (onProgress) {
                onProgress(result);
            }
        };
        tryEachStage(
            stages, plain, altered, plain.embed(tokens, lengths), [&] { return altered.embed(tokens, lengths); }, see);
    });
    return result;
}

Sensitivity measureSensitivity(Job& job, const Model& original, const Model& edited, const Examples& examples,
                               const RunSettings& settings, const std::function<void(const Sensitivity&)>& onProgress) {
    const EncoderNetwork before = encoderOf(job, original);
    const EncoderNetwork after = encoderOf(job, edited);
    const std::map<size_t, PartDamage> stages = editedStages(original, edited, before, after);
    const Examples sample = examples.evenlySpaced(examples.kind == ExampleKind::Texts ? 256 : 32);
    const ExampleScorer scorer(before, after, sample);

    Sensitivity result;
    const double operations =
        before.operationsPerToken() * before.tokensIn(sample) * static_cast<double>(stages.size());
    runInSession(job, settings, operations, [&](Session& session) {
        session.keepWeightsOnGpu();
        if (sample.size() < examples.size()) {
            session.warn(fmt::format("Sensitivity is measured on {} of the examples, evenly spaced.", sample.size()));
        }
        const ExampleRunner plain(session, before, original, sample, settings.context);
        const ExampleRunner altered =
            otherSideRunner(session, original, before, edited, after, sample, settings.context);
        job.beginStage("Trying each layer", layersTried(stages, before.depth()) * plain.rowsOf({0, sample.size()}));
        result = {{}, stages.size()};
        std::map<std::string, std::vector<ExampleScore>> scores;
        for (Range pass = plain.passFrom(0); pass.count > 0; pass = plain.passFrom(pass.end())) {
            const SeeStage see = [&](const PartDamage& part, const Array& expected, const Output& found) {
                std::vector<ExampleScore>& own = scores[part.label];
                std::ranges::move(scorer.score(pass.first, expected, found.finished), std::back_inserter(own));
                original.requireUnchanged();
                if (pass.end() < sample.size()) {
                    return;
                }
                result.original = scorer.baselineOf(own);
                result.parts.emplace_back(part).damage = scorer.damageOf(own);
                result.run = exampleRunReport(session, before);
                if (onProgress) {
                    onProgress(result);
                }
            };
            tryEachStage(
                stages, plain, altered, plain.embedExamples(pass), [&] { return altered.embedExamples(pass); }, see);
        }
    });
    return result;
}

} // namespace ws
