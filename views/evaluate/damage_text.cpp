#include "evaluate/damage_text.h"

#include "base/text.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "evaluate/wording.h"

#include <QAbstractTextDocumentLayout>
#include <QApplication>
#include <QHelpEvent>
#include <QScrollBar>
#include <QToolTip>

#include <cmath>

namespace ws {
namespace {

constexpr size_t longestPiece = 120;
constexpr size_t mostRanked = 100;

std::string quotedToken(std::string_view text) {
    std::string plain;
    for (const char character : text.substr(0, longestPiece)) {
        plain += character == '\n' ? "↵" : std::string(1, character);
    }
    return "“" + plain + "”";
}

std::string describePiece(const MarkedEvaluation& marked, const TextPiece& piece) {
    const Evaluation& evaluation = marked.evaluation;
    std::string text = quotedToken(piece.text);
    text += piece.tokenCount > 1 ? fmt::format(" ({} tokens)", piece.tokenCount) : "";
    if (!piece.isScored) {
        return text + " starts a window, so nothing predicts it.";
    }
    const auto chance = [](float loss) { return fmt::format("{:.3g}%", 100 * std::exp(-double{loss})); };
    size_t first = piece.firstToken;
    while (!evaluation.tokens[first].isScored) {
        ++first;
    }
    const TokenScore& token = evaluation.tokens[first];
    const auto choice = [&](TokenId id) { return quotedToken(evaluation.tokenizer->textOf(id)); };
    if (!evaluation.edited) {
        return fmt::format("{}  ·  probability {}  ·  loss {:.3g}  ·  top choice {}", text, chance(piece.loss),
                           piece.loss, choice(token.best));
    }
    return fmt::format("{}  ·  probability {} → {}  ·  KL {}  ·  top choice {}{}", text, chance(piece.loss),
                       chance(piece.editedLoss), formatDivergence(piece.divergence), choice(token.best),
                       token.best == token.editedBest ? " for both" : " → " + choice(token.editedBest));
}

} // namespace

MarkedEvaluation::MarkedEvaluation(Evaluation result) : evaluation(std::move(result)), pieces(piecesOf(evaluation)) {
    for (size_t measure = 0; measure < scales.size(); ++measure) {
        scales[measure] = scaleOf(pieces, static_cast<TokenMeasure>(measure));
        highest[measure] = highestPieces(pieces, static_cast<TokenMeasure>(measure), mostRanked);
    }
}

QColor damageColour(double share) {
    // The colour stays light enough for the palette's text to be legible on it.
    return ProseView::tint(QColor(share < 0 ? 0x3F7FE4 : 0xE8452F),
                           std::min(std::abs(share), 1.0) * (theme::isDark() ? 0.8 : 0.66));
}

DamageText::DamageText() : ProseView("damageText", "The text, coloured by each token's figure") {
    viewport()->setMouseTracking(true);
    connect(this, &QTextEdit::cursorPositionChanged, this,
            [this] { announce(pieceAt(textCursor().selectionStart())); });
    connect(theme::notifier(), &theme::Notifier::changed, this, &DamageText::fill);
}

void DamageText::setContent(std::shared_ptr<const MarkedEvaluation> marked, TokenMeasure measure, bool isAnother) {
    const auto slot = static_cast<size_t>(measure);
    const bool looksTheSame = !isAnother && measure == measure_ && ends_.size() == pagePieces &&
                              marked->scales[slot] == marked_->scales[slot];
    marked_ = std::move(marked);
    measure_ = measure;
    if (isAnother) {
        showPage(0);
        return;
    }
    if (!looksTheSame) {
        fill();
    }
    Q_EMIT pageChanged();
}

size_t DamageText::pageCount() const {
    return marked_ ? std::max<size_t>((marked_->pieces.size() + pagePieces - 1) / pagePieces, 1) : 1;
}

void DamageText::showPage(size_t page) {
    page_ = std::min(page, pageCount() - 1);
    fill();
    verticalScrollBar()->setValue(0);
    Q_EMIT pageChanged();
}

void DamageText::fill() {
    if (!marked_) {
        return;
    }
    ends_.clear();
    const double scale = marked_->scales[static_cast<size_t>(measure_)];
    const size_t end = std::min(marked_->pieces.size(), (page_ + 1) * pagePieces);
    rewrite([&](QTextCursor& cursor) {
        for (size_t index = page_ * pagePieces; index < end; ++index) {
            const TextPiece& piece = marked_->pieces[index];
            QTextCharFormat format;
            if (piece.isScored) {
                format.setBackground(damageColour(piece.valueOf(measure_) / scale));
            } else {
                format.setForeground(theme::colours().muted);
            }
            // A line feed has no width to colour.
            cursor.insertText(shownProse(std::string_view(piece.text).substr(0, longestPiece)).replace('\n', "↵\n"),
                              format);
            ends_.push_back(cursor.position());
        }
    });
}

void DamageText::selectPiece(size_t piece) {
    if (piece / pagePieces != page_) {
        showPage(piece / pagePieces);
    }
    const size_t slot = piece % pagePieces;
    QTextCursor cursor(document());
    cursor.setPosition(slot > 0 ? ends_[slot - 1] : 0);
    cursor.setPosition(ends_[slot], QTextCursor::KeepAnchor);
    setTextCursor(cursor);
    announce(piece);
}

std::optional<size_t> DamageText::pieceAt(int position) const {
    const auto found = std::ranges::upper_bound(ends_, position);
    if (position < 0 || found == ends_.end()) {
        return std::nullopt;
    }
    return page_ * pagePieces + static_cast<size_t>(found - ends_.begin());
}

std::optional<size_t> DamageText::pieceUnder(QPoint place) const {
    const QPoint scrolled(horizontalScrollBar()->value(), verticalScrollBar()->value());
    return pieceAt(document()->documentLayout()->hitTest(place + scrolled, Qt::ExactHit));
}

void DamageText::announce(std::optional<size_t> piece) {
    const QString text = piece ? shown(describePiece(*marked_, marked_->pieces[*piece])) : QString();
    setAccessibleDescription(text);
    QStatusTipEvent tip(text);
    QApplication::sendEvent(parentWidget(), &tip);
}

bool DamageText::viewportEvent(QEvent* event) {
    if (event->type() == QEvent::Leave) {
        announce(std::nullopt);
    } else if (event->type() == QEvent::MouseMove) {
        announce(pieceUnder(static_cast<QMouseEvent*>(event)->pos()));
    } else if (event->type() == QEvent::ToolTip) {
        const auto& help = static_cast<const QHelpEvent&>(*event);
        const std::optional<size_t> piece = pieceUnder(help.pos());
        QToolTip::showText(help.globalPos(),
                           piece ? shownAsTooltip(describePiece(*marked_, marked_->pieces[*piece])) : QString(), this);
        return true;
    }
    return QTextEdit::viewportEvent(event);
}

std::function<std::string()> DamageText::csv() const {
    return [marked = marked_] {
        const Evaluation& evaluation = marked->evaluation;
        const auto cellOf = [&](TokenId id) { return csvCell(asUtf8(evaluation.tokenizer->textOf(id))); };
        std::string text = "Id,Token,Loss,Top choice";
        text += evaluation.edited ? ",Edited loss,Edited top choice,KL\r\n" : "\r\n";
        for (const TokenScore& token : evaluation.tokens) {
            text += fmt::format("{},{},", token.id, cellOf(token.id));
            text += token.isScored ? fmt::format("{},{}", token.loss, cellOf(token.best)) : ",";
            if (evaluation.edited) {
                text += token.isScored
                            ? fmt::format(",{},{},{}", token.editedLoss, cellOf(token.editedBest), token.divergence)
                            : ",,,";
            }
            text += "\r\n";
        }
        return text;
    };
}

} // namespace ws
