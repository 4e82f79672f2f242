#pragma once

// An evaluated text as it is read: pieces of whole characters, each with its tokens' figures.

#include "inference/evaluation/evaluate.h"
#include "inference/evaluation/generate.h"

namespace ws {

enum class TokenMeasure : uint8_t { Divergence, LossChange, Loss };

/// One token, or the several that share a character.
struct TextPiece {
    std::string text; ///< Valid UTF-8
    size_t firstToken = 0;
    size_t tokenCount = 0;
    bool isScored = false;
    float loss = 0; ///< These are sums over its scored tokens, in nats
    float editedLoss = 0;
    float divergence = 0;

    /// A figure that is not a number counts as infinite.
    float valueOf(TokenMeasure measure) const;
};

std::vector<TextPiece> piecesOf(const Evaluation& evaluation);

/// A round number that all but a few of the pieces' magnitudes stay below. It has a floor, so that a harmless edit does
/// not look like a grave one.
double scaleOf(std::span<const TextPiece> pieces, TokenMeasure measure);

/// Positions of the scored pieces with the highest values, from the top.
std::vector<size_t> highestPieces(std::span<const TextPiece> pieces, TokenMeasure measure, size_t most);

struct Parting {
    size_t sharedTokens = 0;
    size_t sharedBytes = 0; ///< Of both texts, in whole characters
};

/// Empty as long as the two agree. One that has ended disagrees with one that goes on.
std::optional<Parting> partingOf(const Continuation& first, const Continuation& second, const Tokenizer& tokenizer);

} // namespace ws
