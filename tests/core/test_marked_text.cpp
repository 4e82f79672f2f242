#include "support/fixtures.h"

#include "inference/evaluation/marked_text.h"

#include <cmath>

using namespace ws;

namespace {

/// Its tokens are "a", "b", the two halves of "é", and the second half of "è".
class HalvesTokenizer final : public Tokenizer {
    std::string description() const override { return {}; }
    int64_t size() const override { return 5; }
    std::vector<TokenId> encode(const Job& /*job*/, std::string_view /*text*/) const override { return {}; }
    std::string textOf(TokenId id) const override {
        return std::array{"a", "b", "\xC3", "\xA9", "\xA8"}[static_cast<size_t>(id)];
    }
    std::vector<TokenId> endTokens() const override { return {}; }
};

} // namespace

class MarkedTextTest : public QObject {
    Q_OBJECT

private slots:
    void tokensThatShareACharacterMakeOnePiece() {
        Evaluation evaluation{std::make_shared<HalvesTokenizer>()};
        for (const TokenId id : {0, 2, 3, 1, 2}) {
            evaluation.tokens.push_back({.id = id, .isScored = id != 0, .loss = 1, .editedLoss = 3, .divergence = 0.5});
        }
        const std::vector<TextPiece> pieces = piecesOf(evaluation);
        QCOMPARE(pieces.size(), 4U);
        QVERIFY(!pieces[0].isScored);
        QVERIFY(pieces[1].text == "é" && pieces[1].tokenCount == 2 && pieces[2].firstToken == 3);
        QCOMPARE(pieces[1].valueOf(TokenMeasure::LossChange), 4);
        QCOMPARE(pieces[1].valueOf(TokenMeasure::Divergence), 1);
        QCOMPARE(pieces[3].text, "\uFFFD");
    }

    void theScaleIgnoresOutliersAndTheRankingDoesNot() {
        std::vector<TextPiece> pieces(100, {.text = "a", .isScored = true, .loss = 3, .divergence = 1e-4F});
        pieces[7].loss = 900;
        pieces[9].loss = std::nanf("");
        QCOMPARE(scaleOf(pieces, TokenMeasure::Loss), 5);
        QCOMPARE(scaleOf(pieces, TokenMeasure::Divergence), 0.2);
        QCOMPARE(highestPieces(pieces, TokenMeasure::Loss, 3), std::vector<size_t>({9, 7, 0}));
    }

    void continuationsPartBetweenCharacters() {
        const auto partingBytes = [](const Continuation& first, const Continuation& second) {
            const std::optional<Parting> parting = partingOf(first, second, HalvesTokenizer());
            return parting ? static_cast<int>(parting->sharedBytes) : -1;
        };
        const Continuation acute{{0, 2, 3}, "aé"};
        QCOMPARE(partingBytes(acute, {{0, 2, 4}, "aè"}), 1);
        QCOMPARE(partingBytes(acute, acute), -1);
        QCOMPARE(partingBytes(acute, {{0}, "a"}), -1);
        QCOMPARE(partingBytes(acute, {{0}, "a", Continuation::Ending::EndToken}), 1);
    }
};

REGISTER_TEST(MarkedTextTest)
#include "test_marked_text.moc"
