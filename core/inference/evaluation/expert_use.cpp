#include "inference/evaluation/expert_use.h"

#include "inference/evaluation/scoring.h"
#include "inference/placement.h"
#include "model/tokenizer_fit.h"

namespace ws {

std::optional<double> ExpertCounts::shareOf(size_t weight, size_t expert) const {
    const auto layer = layerOfWeight.find(weight);
    if (layer == layerOfWeight.end()) {
        return std::nullopt;
    }
    const std::vector<int64_t>& counts = byLayer[layer->second];
    return expert < counts.size() ? static_cast<double>(counts[expert]) / static_cast<double>(tokens) : 0;
}

ExpertCounts countExpertUse(Job& job, const Model& model, std::string_view text, const RunSettings& settings) {
    if (std::ranges::none_of(model.weights, [](const Weight& weight) { return weight.part.block == Block::Experts; })) {
        failAt(model.container.path, "it has no routed experts; choose another colouring.");
    }
    const Network network = networkOf(job, model);
    const std::vector<TokenId> tokens = tokensToScore(job, *fittingTokenizer(job, model), text);
    ExpertCounts counts{std::ssize(tokens)};
    for (size_t layer = 0; layer < network.layers.size(); ++layer) {
        for (const Module& module : network.layers[layer].modules) {
            counts.layerOfWeight[module.position] = layer;
        }
    }
    Observer observer;
    observer.seeExpert = [&counts](const ExpertUse& use) {
        std::vector<int64_t>& own = counts.byLayer[static_cast<size_t>(use.layer)];
        own.resize(std::max(own.size(), static_cast<size_t>(use.expert) + 1));
        own[static_cast<size_t>(use.expert)] += use.weights.size(0);
    };
    const double operations = network.operationsPerToken() * static_cast<double>(tokens.size());
    runInSession(job, settings, operations, [&](Session& session) {
        counts.byLayer.assign(network.layers.size(), {});
        const int64_t context = std::min(contextFor(session, network, settings.context), counts.tokens);
        const int64_t longestPass = tokensPerPass(session, network, context);
        const Runner runner(session, network);
        job.beginStage("Routing the text", network.depth() * counts.tokens);
        for (int64_t done = 0; done < counts.tokens; done += longestPass) {
            const int64_t count = std::min(longestPass, counts.tokens - done);
            States states =
                runner.embed(std::span(tokens).subspan(static_cast<size_t>(done), static_cast<size_t>(count)),
                             windowLengths(count, context));
            for (int64_t layer = 0; layer < network.depth(); ++layer) {
                runner.run(layer, states, &observer);
            }
        }
    });
    model.requireUnchanged();
    return counts;
}

} // namespace ws
