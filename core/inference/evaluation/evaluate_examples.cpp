#include "inference/evaluation/example_scoring.h"
#include "inference/placement.h"

namespace ws {
namespace {

struct CachedOutputs {
    std::vector<float> values;

    size_t heapBytes() const { return values.size() * sizeof(float); }
};

/// A sweep compares many edits with one original.
Array cachedOutputs(const ExampleRunner& runner, Range pass) {
    Job& job = runner.session().job();
    const Key key = runner.keyOf(pass);
    if (const auto found = job.cache().find<CachedOutputs>(key)) {
        job.advance(runner.rowsOf(pass) * runner.network().depth());
        return runner.session().place(Array::of(found->values)).reshape({pass.count, -1});
    }
    Array outputs = runner.outputsOf(pass);
    job.cache().store(key, CachedOutputs{outputs.floats()});
    return outputs;
}

} // namespace

std::vector<size_t> ExampleEvaluation::notable() const {
    std::vector<size_t> found;
    for (size_t index = 0; index < scores.size(); ++index) {
        const ExampleScore& score = scores[index];
        if (classes.empty() ? score.cosine < 1 : score.original.best != (edited ? score.edited.best : score.label)) {
            found.push_back(index);
        }
    }
    std::ranges::stable_sort(
        found, {}, [&](size_t index) { return classes.empty() ? scores[index].cosine : -scores[index].divergence; });
    return found;
}

ExampleEvaluation evaluateExamples(Job& job, const Model& original, const Model* edited, const Examples& examples,
                                   const RunSettings& settings, bool keepsOutputs,
                                   const std::function<void(const ExampleEvaluation&)>& onProgress) {
    const EncoderNetwork before = encoderOf(job, original);
    const EncoderNetwork after = edited != nullptr ? encoderOf(job, *edited) : before;
    const ExampleScorer scorer(before, after, examples);

    ExampleEvaluation result;
    const double operations = before.tokensIn(examples) * before.operationsPerToken() * (edited != nullptr ? 2 : 1);
    runInSession(job, settings, operations, [&](Session& session) {
        session.keepWeightsOnGpu();
        const ExampleRunner plain(session, before, original, examples, settings.context);
        const Range all{0, examples.size()};
        int64_t units = plain.rowsOf(all) * before.depth();
        std::optional<ExampleRunner> altered;
        if (edited != nullptr) {
            altered.emplace(otherSideRunner(session, original, before, *edited, after, examples, settings.context));
            units += altered->rowsOf(all) * after.depth();
        }
        job.beginStage("Evaluating", units);
        result = {before.classes, {}, plain.cutTexts()};
        for (int64_t done = 0, summed = 0; done < all.count;) {
            const Range pass = plain.passFrom(done);
            const Array expected = cachedOutputs(plain, pass);
            std::ranges::move(scorer.score(done, expected, altered ? altered->outputsOf(pass) : Array(), keepsOutputs),
                              std::back_inserter(result.scores));
            done = pass.end();
            // Each pass reads the files again, and they must be the ones that were opened.
            original.requireUnchanged();
            (edited != nullptr ? *edited : original).requireUnchanged();
            if (done < all.count && done < summed + summed / 8) {
                continue;
            }
            summed = done;
            result.original = scorer.baselineOf(result.scores);
            result.edited = altered ? std::optional(scorer.damageOf(result.scores)) : std::nullopt;
            result.run = exampleRunReport(session, before);
            if (onProgress) {
                onProgress(result);
            }
        }
    });
    return result;
}

} // namespace ws
