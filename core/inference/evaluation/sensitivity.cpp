#include "inference/evaluation/sensitivity.h"

#include "inference/evaluation/scoring.h"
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
std::map<size_t, PartDamage> editedStages(const Model& original, const Model& edited, const Network& network) {
    std::map<size_t, PartDamage> stages;
    const size_t head = network.layers.size() + 1;
    for (size_t stage = 0; stage <= head; ++stage) {
        const bool isLayer = stage > 0 && stage < head;
        PartDamage found{isLayer      ? fmt::format("Layer {}", stage - 1)
                         : stage == 0 ? "Embedding"
                                      : "Head",
                         isLayer ? std::optional<int64_t>(stage - 1) : std::nullopt,
                         {},
                         {}};
        for (const Module& module : modulesOfStage(network, stage)) {
            const std::vector<size_t> positions =
                module.bias ? std::vector{module.position, module.biasPosition} : std::vector{module.position};
            std::ranges::copy_if(positions, std::back_inserter(found.weights), [&](size_t position) {
                return position < original.weights.size() &&
                       isEdited(edited.weights[position], original.weights[position]);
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

} // namespace

Sensitivity measureSensitivity(Job& job, const Model& original, const Model& edited, std::string_view text,
                               const RunSettings& settings, const std::function<void(const Sensitivity&)>& onProgress) {
    const Network before = networkOf(job, original);
    const Network after = networkOf(job, edited);
    if (before.depth() != after.depth() || before.hidden != after.hidden) {
        fail("The recipe changes the number of layers or their width, so it cannot be applied to one at a time; "
             "switch that step off.");
    }
    const std::map<size_t, PartDamage> stages = editedStages(original, edited, after);
    std::vector<TokenId> tokens = tokensToScore(job, *fittingTokenizer(job, original), text);

    job.beginStage("Starting LibTorch", 0);
    Session session(job, settings);
    const int64_t context = std::min(contextFor(session, before, settings.context), std::ssize(tokens));
    if (const int64_t most = tokensPerPass(session, before, context); std::ssize(tokens) > most) {
        session.warn(fmt::format("Sensitivity is measured on the text's first {}.", countOf(most, "token")));
        tokens.resize(static_cast<size_t>(most));
    }
    const Runner plain(session, before);
    const Runner altered(session, after);
    const size_t layers = before.layers.size();
    int64_t units = 2 * before.depth();
    for (const auto& [stage, part] : stages) {
        units += static_cast<int64_t>(layers + 1 - std::max<size_t>(stage, 1)) + headUnits(before) + headUnits(after);
    }
    job.beginStage("Trying each layer", units * std::ssize(tokens));

    const std::vector<int64_t> lengths = windowLengths(std::ssize(tokens), context);
    States trunk = plain.embed(tokens, lengths); // The original's, up to the stage that is tried.
    States expected = trunk;
    plain.runFrom(0, expected);
    plain.finish(expected);
    Sensitivity result{{}, stages.size()};
    size_t trunkLayers = 0;
    for (const auto& [stage, part] : stages) {
        for (; trunkLayers + 1 < stage; ++trunkLayers) {
            plain.run(static_cast<int64_t>(trunkLayers), trunk);
        }
        States states = stage == 0 ? altered.embed(tokens, lengths) : trunk;
        if (part.layer) {
            altered.run(*part.layer, states);
        }
        plain.runFrom(static_cast<int64_t>(stage), states);
        const Runner& last = stage > layers ? altered : plain;
        last.finish(states);
        const std::vector<TokenScore> scores =
            scoreTokens(tokens, context, {&plain, expected.values}, Output{&last, states.values});
        result.original = perplexityOf(scores, &TokenScore::loss);
        result.parts.push_back(part);
        result.parts.back().damage = damageOf(scores);
        result.run = session.report();
        original.requireUnchanged();
        if (onProgress) {
            onProgress(result);
        }
    }
    return result;
}

} // namespace ws
