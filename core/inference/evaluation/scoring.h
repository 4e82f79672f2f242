#pragma once

#include "inference/evaluation/evaluate.h"
#include "inference/runner.h"

namespace ws {

/// A network's head, and finished states for it.
struct Output {
    const Runner* runner;
    Array finished;
};

/// Scores the tokens that the states were made from. Advances the job by `headUnits` a token for each side.
std::vector<TokenScore> scoreTokens(std::span<const TokenId> tokens, int64_t context, const Output& original,
                                    const std::optional<Output>& edited);

/// The head's work, counted in layers.
int64_t headUnits(const Network& network);

/// For each row of finished states, the logits of the first `ids` tokens. Rows of the head beyond a tokenizer's size
/// are padding, and have no text.
Array nextLogits(const Runner& runner, const Array& finished, int64_t ids);

void requireFiniteOutput(const Network& network, double value, bool isEdited = false);

Perplexity perplexityOf(std::span<const TokenScore> scores, float TokenScore::* loss);
Damage damageOf(std::span<const TokenScore> scores);

/// Fails if the text is too short to score.
std::vector<TokenId> tokensToScore(const Job& job, const Tokenizer& tokenizer, std::string_view text);

} // namespace ws
