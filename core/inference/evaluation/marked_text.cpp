#include "inference/evaluation/marked_text.h"

#include "base/unicode.h"

#include <cmath>

namespace ws {

float TextPiece::valueOf(TokenMeasure measure) const {
    const float value = std::array{divergence, editedLoss - loss, loss}[static_cast<size_t>(measure)];
    return std::isnan(value) ? HUGE_VALF : value;
}

std::vector<TextPiece> piecesOf(const Evaluation& evaluation) {
    std::vector<TextPiece> pieces;
    for (size_t index = 0; index < evaluation.tokens.size(); ++index) {
        if (pieces.empty() || !endsWithinCharacter(pieces.back().text)) {
            pieces.push_back({{}, index});
        }
        const TokenScore& token = evaluation.tokens[index];
        TextPiece& piece = pieces.back();
        piece.text += evaluation.tokenizer->textOf(token.id);
        ++piece.tokenCount;
        if (token.isScored) {
            piece.isScored = true;
            piece.loss += token.loss;
            piece.editedLoss += token.editedLoss;
            piece.divergence += token.divergence;
        }
    }
    for (TextPiece& piece : pieces) {
        piece.text = validUtf8(piece.text);
    }
    return pieces;
}

double scaleOf(std::span<const TextPiece> pieces, TokenMeasure measure) {
    constexpr double floor = 0.2;
    constexpr size_t outliersOneIn = 50;
    std::vector<float> magnitudes;
    for (const TextPiece& piece : pieces) {
        if (const float value = piece.valueOf(measure); piece.isScored && std::isfinite(value)) {
            magnitudes.push_back(std::abs(value));
        }
    }
    if (magnitudes.empty()) {
        return floor;
    }
    const auto high = magnitudes.begin() + static_cast<ptrdiff_t>(magnitudes.size() / outliersOneIn);
    std::ranges::nth_element(magnitudes, high, std::greater());
    if (*high <= floor) {
        return floor;
    }
    const double decade = std::pow(10, std::floor(std::log10(*high)));
    for (const double factor : {1, 2, 5}) {
        if (*high <= factor * decade) {
            return factor * decade;
        }
    }
    return 10 * decade;
}

std::vector<size_t> highestPieces(std::span<const TextPiece> pieces, TokenMeasure measure, size_t most) {
    std::vector<size_t> order;
    for (size_t index = 0; index < pieces.size(); ++index) {
        if (pieces[index].isScored) {
            order.push_back(index);
        }
    }
    const auto end = order.begin() + static_cast<ptrdiff_t>(std::min(most, order.size()));
    std::ranges::partial_sort(order, end, {},
                              [&](size_t index) { return std::pair(-pieces[index].valueOf(measure), index); });
    order.erase(end, order.end());
    return order;
}

std::optional<Parting> partingOf(const Continuation& first, const Continuation& second, const Tokenizer& tokenizer) {
    const auto [inFirst, inSecond] = std::ranges::mismatch(first.tokens, second.tokens);
    const bool firstGoesOn = inFirst != first.tokens.end();
    const bool secondGoesOn = inSecond != second.tokens.end();
    const auto hasChosen = [](const Continuation& each, bool goesOn) {
        return goesOn || each.ending == Continuation::Ending::EndToken;
    };
    if (!hasChosen(first, firstGoesOn) || !hasChosen(second, secondGoesOn) || (!firstGoesOn && !secondGoesOn)) {
        return std::nullopt;
    }
    Parting parting{static_cast<size_t>(inFirst - first.tokens.begin())};
    for (size_t index = 0; index < parting.sharedTokens; ++index) {
        parting.sharedBytes += tokenizer.textOf(first.tokens[index]).size();
    }
    const auto sameText = static_cast<size_t>(std::ranges::mismatch(first.text, second.text).in1 - first.text.begin());
    parting.sharedBytes = startOfCharacter(first.text, std::min(parting.sharedBytes, sameText));
    return parting;
}

} // namespace ws
