#include "inference/evaluation/generate.h"

#include "base/unicode.h"
#include "inference/evaluation/scoring.h"

namespace ws {

Continuation generate(Job& job, const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                      int64_t mostTokens, const RunSettings& settings,
                      const std::function<void(const Continuation&)>& onToken) {
    using Ending = Continuation::Ending;
    if (mostTokens < 1) {
        fail<UsageError>("There is nothing to generate; ask for 1 or more tokens.");
    }
    const Network network = networkOf(job, model);
    std::vector<TokenId> next = tokenizer.encode(job, prompt);
    const int64_t longest = std::ssize(next) < network.rotationChangesAfter
                                ? std::min(network.rotationChangesAfter, network.context)
                                : network.context;
    const int64_t room = longest - std::ssize(next);
    if (next.empty() || room < 1) {
        fail("The prompt has {}, and the model can go on from 1 to {}; change its length.",
             countOf(std::ssize(next), "token"), formatCount(network.context - 1));
    }
    std::vector<TokenId> ends = tokenizer.endTokens();
    ends.insert(ends.end(), network.endTokens.begin(), network.endTokens.end());

    job.beginStage("Starting LibTorch", 0);
    Session session(job, settings);
    session.keepWeights();
    const int64_t most = std::min(mostTokens, room);
    const Runner runner(session, network);
    SequenceCache cache{std::ssize(next) + most};
    job.beginStage("Generating", most);
    Continuation result;
    std::string bytes;
    while (result.ending == Ending::NotYet) {
        const Array logits = nextLogits(runner, runner.continueSequences(next, 1, cache), tokenizer.size());
        next = {static_cast<TokenId>(logits.call("argmax").integers().front())};
        session.countTokens(1);
        job.advance(1);
        if (std::ranges::count(ends, next.front()) > 0) {
            result.ending = Ending::EndToken;
        } else {
            result.tokens.push_back(next.front());
            result.text = validUtf8(bytes += tokenizer.textOf(next.front()));
            result.ending = std::ssize(result.tokens) < most ? Ending::NotYet
                            : most == mostTokens             ? Ending::Length
                                                             : Ending::Context;
        }
        result.run = session.report();
        if (onToken) {
            onToken(result);
        }
    }
    model.requireUnchanged();
    return result;
}

} // namespace ws
