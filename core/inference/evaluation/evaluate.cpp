#include "inference/evaluation/evaluate.h"

#include "inference/encoders/encoder_network.h"
#include "inference/evaluation/kept_states.h"
#include "inference/evaluation/scoring.h"
#include "inference/placement.h"
#include "model/tokenizer_fit.h"
#include "tokenizer/vocabulary.h"

namespace ws {
namespace {

bool givesSameTokens(Job& job, const Model& model, std::string_view text, const std::vector<TokenId>& tokens) {
    try {
        return !hasVocabulary(model.container) || fittingTokenizer(job, model)->encode(job, text) == tokens;
    } catch (const Error&) {
        return false;
    }
}

/// Goes on from the tokens that `result` has.
void scoreText(Session& session, const std::vector<Network>& networks, std::span<const TokenId> tokens, bool isWatched,
               Evaluation& result, const std::function<void()>& afterPass) {
    const int64_t context = std::min(contextFor(session, networks.back(), result.context), result.textTokens);
    const int64_t longestPass = tokensPerPass(session, networks.front(), context);
    if (isWatched || result.textTokens > longestPass) {
        session.keepWeightsOnGpu();
    }
    std::vector<Runner> runners;
    runners.reserve(networks.size());
    int64_t units = 0;
    for (const Network& network : networks) {
        runners.emplace_back(session, network);
        units += network.depth() + headUnits(network);
    }
    session.job().beginStage("Evaluating", units * result.textTokens);
    session.job().advance(units * std::ssize(result.tokens));
    const bool compares = runners.size() > 1;
    for (int64_t done = std::ssize(result.tokens); done < result.textTokens; done = std::ssize(result.tokens)) {
        // For someone who watches, the passes start short and double.
        const int64_t count =
            std::min({isWatched ? std::max(context, done) : longestPass, longestPass, result.textTokens - done});
        const std::span pass = tokens.subspan(static_cast<size_t>(done), static_cast<size_t>(count));
        const auto outputOf = [&](const Runner& runner) {
            return Output{&runner,
                          KeptStates(runner, context, compares ? result.textTokens : 0).finishedStatesOf(pass)};
        };
        const Output before = outputOf(runners.front());
        const std::vector<TokenScore> scores =
            scoreTokens(pass, context, before, compares ? std::optional(outputOf(runners.back())) : std::nullopt);
        result.tokens.insert(result.tokens.end(), scores.begin(), scores.end());
        result.scored = std::ranges::count(result.tokens, true, &TokenScore::isScored);
        result.original = perplexityOf(result.tokens, &TokenScore::loss);
        result.edited = compares ? std::optional(damageOf(result.tokens)) : std::nullopt;
        result.run = session.report();
        afterPass();
    }
}

} // namespace

std::string whyNotRunnable(Job& job, const Model& model) {
    try {
        if (exampleKindOf(model)) {
            encoderOf(job, model);
        } else {
            networkOf(job, model);
        }
    } catch (const Error& error) {
        return error.what();
    }
    return "";
}

Evaluation evaluate(Job& job, const Model& original, const Model* edited, std::string_view text,
                    const RunSettings& settings, const std::function<void(const Evaluation&)>& onProgress) {
    std::vector<Network> networks{networkOf(job, original)};
    if (edited != nullptr) {
        networks.push_back(networkOf(job, *edited));
    }
    Evaluation result{fittingTokenizer(job, original)};
    if (networks.back().vocabulary < std::min(networks.front().vocabulary, result.tokenizer->size())) {
        failAt(original.container.path, "the edited model has fewer tokens, so the two cannot be compared token by "
                                        "token; export it, and evaluate each alone.");
    }
    const std::vector<TokenId> tokens = tokensToScore(job, *result.tokenizer, text);
    result.textTokens = std::ssize(tokens);

    const bool sharesTokens = edited == nullptr || givesSameTokens(job, *edited, text, tokens);
    double operations = 0;
    for (const Network& network : networks) {
        operations += network.operationsPerToken() * static_cast<double>(tokens.size());
    }
    runInSession(job, settings, operations, [&](Session& session) {
        result.context = contextFor(session, networks.front(), settings.context);
        if (!sharesTokens) {
            session.warn(
                "The export's tokenizer would not give this text the original's tokens, which both sides get here.");
        }
        scoreText(session, networks, tokens, static_cast<bool>(onProgress), result, [&] {
            // Each pass reads the files again, and they must be the ones that were opened.
            original.requireUnchanged();
            (edited != nullptr ? *edited : original).requireUnchanged();
            if (onProgress) {
                onProgress(result);
            }
        });
    });
    return result;
}

void requireSameTokens(Job& job, const Model& original, const Model& other, std::string_view text) {
    if (!hasVocabulary(other.container)) {
        return;
    }
    const TokenizerPtr own = fittingTokenizer(job, original);
    const TokenizerPtr others = fittingTokenizer(job, other);
    if (own->encode(job, text) != others->encode(job, text)) {
        failAt(other.container.path,
               "its tokenizer, {}, gives this text other tokens than {} of {}, so the two cannot be compared token by "
               "token; evaluate each alone.",
               others->description(), own->description(), original.container.path.string());
    }
}

} // namespace ws
