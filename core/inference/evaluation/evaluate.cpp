#include "inference/evaluation/evaluate.h"

#include "inference/encoders/encoder_network.h"
#include "inference/evaluation/scoring.h"
#include "model/tokenizer_fit.h"
#include "tokenizer/vocabulary.h"

namespace ws {
namespace {

Output finalStates(const Runner& runner, std::span<const TokenId> tokens, int64_t context) {
    States states = runner.embed(tokens, windowLengths(std::ssize(tokens), context));
    runner.runFrom(0, states);
    runner.finish(states);
    return {&runner, states.values};
}

struct CachedStates {
    std::vector<float> values;

    size_t heapBytes() const { return values.size() * sizeof(float); }
};

/// A sweep compares many edits with one original.
Output cachedStates(const Runner& runner, std::span<const TokenId> tokens, int64_t context) {
    Session& session = runner.session();
    const std::string_view bytes(reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes());
    const Key key = makeKey("final states", runner.network().key, session.key(), bytes, context);
    if (const auto found = session.job().cache().find<CachedStates>(key)) {
        session.job().advance(std::ssize(tokens) * runner.network().depth());
        return {&runner, session.place(Array::of(found->values)).reshape({std::ssize(tokens), -1})};
    }
    Output output = finalStates(runner, tokens, context);
    session.job().cache().store(key, CachedStates{output.finished.floats()});
    return output;
}

bool givesSameTokens(Job& job, const Model& model, std::string_view text, const std::vector<TokenId>& tokens) {
    try {
        return !hasVocabulary(model.container) || fittingTokenizer(job, model)->encode(job, text) == tokens;
    } catch (const Error&) {
        return false;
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

    job.beginStage("Starting LibTorch", 0);
    Session session(job, settings);
    result.context = contextFor(session, networks.front(), settings.context);
    const int64_t context = std::min(contextFor(session, networks.back(), result.context), result.textTokens);
    if (edited != nullptr && !givesSameTokens(job, *edited, text, tokens)) {
        session.warn(
            "The export's tokenizer would not give this text the original's tokens, which both sides get here.");
    }
    std::vector<Runner> runners;
    runners.reserve(networks.size());
    int64_t units = 0;
    for (const Network& network : networks) {
        runners.emplace_back(session, network);
        units += result.textTokens * (network.depth() + headUnits(network));
    }
    job.beginStage("Evaluating", units);
    const int64_t longestPass = tokensPerPass(session, networks.front(), context);
    // For someone who watches, the passes start short and double.
    for (int64_t done = 0; done < result.textTokens; done = std::ssize(result.tokens)) {
        const int64_t count =
            std::min({onProgress ? std::max(context, done) : longestPass, longestPass, result.textTokens - done});
        const std::span pass(tokens.data() + done, static_cast<size_t>(count));
        std::vector<TokenScore> scores;
        if (edited == nullptr) {
            scores = scoreTokens(pass, context, finalStates(runners.front(), pass, context), std::nullopt);
        } else {
            const Output before = cachedStates(runners.front(), pass, context);
            scores = scoreTokens(pass, context, before, finalStates(runners.back(), pass, context));
        }
        result.tokens.insert(result.tokens.end(), scores.begin(), scores.end());
        result.scored = std::ranges::count(result.tokens, true, &TokenScore::isScored);
        result.original = perplexityOf(result.tokens, &TokenScore::loss);
        result.edited = edited != nullptr ? std::optional(damageOf(result.tokens)) : std::nullopt;
        result.run = session.report();
        // Each pass reads the files again, and they must be the ones that were opened.
        original.requireUnchanged();
        (edited != nullptr ? *edited : original).requireUnchanged();
        if (onProgress) {
            onProgress(result);
        }
    }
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
