#pragma once

#include "inference/evaluation/evaluate.h"
#include "inference/runner.h"

namespace ws {

/// A network's head, and finished states for it.
struct Output {
    const Network* network;
    const States* states;
};

/// Scores the tokens that the states were made from. Advances the job by `headUnits` a token for each side.
std::vector<TokenScore> scoreTokens(Session& session, std::span<const TokenId> tokens, Output original,
                                    std::optional<Output> edited);

/// The head's work, counted in layers.
int64_t headUnits(const Network& network);

/// What should follow the last of the states, among the first `ids` tokens.
TokenId likeliestNext(Session& session, Output output, int64_t ids);

Perplexity perplexityOf(std::span<const TokenScore> scores, float TokenScore::* loss);
Damage damageOf(std::span<const TokenScore> scores);

/// Fails if the text is too short to score.
std::vector<TokenId> tokensToScore(const Job& job, const Tokenizer& tokenizer, std::string_view text);

} // namespace ws
