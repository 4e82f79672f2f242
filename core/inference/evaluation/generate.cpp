#include "inference/evaluation/generate.h"

#include "base/unicode.h"
#include "inference/evaluation/scoring.h"
#include "inference/placement.h"

namespace ws {

Continuation generate(Job& job, const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                      int64_t mostTokens, const RunSettings& settings,
                      const std::function<void(const Continuation&)>& onToken) {
    using Ending = Continuation::Ending;
    if (mostTokens < 1) {
        fail<UsageError>("There is nothing to generate; ask for 1 or more tokens.");
    }
    const Network network = networkOf(job, model);
    const std::vector<TokenId> prompted = tokenizer.encode(job, prompt);
    const int64_t longest = std::ssize(prompted) < network.rotationChangesAfter
                                ? std::min(network.rotationChangesAfter, network.context)
                                : network.context;
    const int64_t room = longest - std::ssize(prompted);
    if (prompted.empty() || room < 1) {
        fail("The prompt has {}, and the model can go on from 1 to {}; change its length.",
             countOf(std::ssize(prompted), "token"), formatCount(network.context - 1));
    }
    std::vector<TokenId> ends = tokenizer.endTokens();
    ends.insert(ends.end(), network.endTokens.begin(), network.endTokens.end());

    const int64_t most = std::min(mostTokens, room);
    Continuation result;
    // A single token waits for memory, as long as some 30 take in a batch.
    const double operations = network.operationsPerToken() * static_cast<double>(std::ssize(prompted) + 30 * most);
    runInSession(job, settings, operations, [&](Session& session) {
        session.keepWeights();
        const Runner runner(session, network);
        SequenceCache cache{std::ssize(prompted) + most};
        job.beginStage("Generating", most);
        result = {};
        std::vector<TokenId> next = prompted;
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
    });
    model.requireUnchanged();
    return result;
}

} // namespace ws
