#pragma once

#include "evaluate/prose_view.h"
#include "inference/evaluation/marked_text.h"

namespace ws {

/// An evaluation with what is worked out from it, off the GUI thread.
struct MarkedEvaluation {
    explicit MarkedEvaluation(Evaluation result);

    Evaluation evaluation;
    std::vector<TextPiece> pieces;
    std::array<double, 3> scales{}; ///< These two are by `TokenMeasure`
    std::array<std::vector<size_t>, 3> highest{};
};

/// The background of a token whose value is this share of the scale, from -1 to 1.
QColor damageColour(double share);

/// The text with each token coloured by its figure. It holds one page at a time, so a text of any length is quick.
class DamageText : public ProseView, public OffersTable {
    Q_OBJECT

public:
    static constexpr size_t pagePieces = 2000;

    DamageText();

    /// Stays on its page, and where it was scrolled to, unless `isAnother`.
    void setContent(std::shared_ptr<const MarkedEvaluation> marked, TokenMeasure measure, bool isAnother);
    size_t page() const { return page_; }
    size_t pageCount() const;
    void showPage(size_t page);
    void selectPiece(size_t piece);

    std::function<std::string()> csv() const override;

Q_SIGNALS:
    void pageChanged();

protected:
    bool viewportEvent(QEvent* event) override;

private:
    void fill();
    std::optional<size_t> pieceAt(int position) const;
    std::optional<size_t> pieceUnder(QPoint place) const;
    void announce(std::optional<size_t> piece);

    std::shared_ptr<const MarkedEvaluation> marked_;
    TokenMeasure measure_ = TokenMeasure::Loss;
    size_t page_ = 0;
    std::vector<int> ends_; ///< In the document, of the page's pieces
};

} // namespace ws
