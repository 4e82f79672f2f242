#include "common/bar_delegate.h"

#include "common/theme.h"

#include <QPainter>
#include <QTableView>

namespace ws {
namespace {

bool needsStyle(const QStyleOptionViewItem& option, const QModelIndex& index) {
    return option.state.testAnyFlags(QStyle::State_Selected | QStyle::State_HasFocus) ||
           option.features.testFlag(QStyleOptionViewItem::WrapText) || index.data(Qt::CheckStateRole).isValid() ||
           index.data(Qt::FontRole).isValid();
}

/// A number whose first digits were cut off would be misread.
Qt::TextElideMode elisionOf(const QStyleOptionViewItem& option, Qt::Alignment alignment) {
    return alignment.testFlag(Qt::AlignRight) ? Qt::ElideRight : option.textElideMode;
}

} // namespace

void BarDelegate::paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const {
    if (needsStyle(option, index)) {
        QStyledItemDelegate::paint(painter, option, index);
    } else {
        paintPlainly(*painter, option, index);
    }
    if (const double length = std::min(index.data(barRole).toDouble(), 1.0) * (option.rect.width() - 14); length >= 2) {
        painter->fillRect(QRectF(option.rect.right() - 3 - length, option.rect.bottom() - 2, length, 2),
                          theme::colours().accent);
    }
}

// The style copies a palette and lays the text out several times for each cell, which is most of a wide table's cost.
void BarDelegate::paintPlainly(QPainter& painter, const QStyleOptionViewItem& option, const QModelIndex& index) const {
    const QString whole = index.data().toString();
    if (whole.isEmpty()) {
        return;
    }
    const int margin = qobject_cast<const QTableView*>(option.widget) != nullptr ? 6 : 3;
    const QRect box = option.rect.adjusted(margin, 0, -margin, 0);
    const auto alignment = Qt::Alignment::fromInt(index.data(Qt::TextAlignmentRole).toInt());
    QStaticText text = laidOut(whole, option.font);
    if (text.size().width() > box.width()) {
        text = laidOut(option.fontMetrics.elidedText(whole, elisionOf(option, alignment), box.width()), option.font);
    }
    const QVariant colour = index.data(Qt::ForegroundRole);
    painter.setFont(option.font);
    painter.setPen(colour.isValid() ? colour.value<QColor>() : option.palette.color(QPalette::Text));
    painter.drawStaticText(alignment.testFlag(Qt::AlignRight) ? box.right() + 1 - qRound(text.size().width())
                                                              : box.left(),
                           box.top() + (box.height() - option.fontMetrics.height()) / 2, text);
}

QStaticText BarDelegate::laidOut(const QString& text, const QFont& font) const {
    if (font != fontOfTexts_) {
        texts_.clear();
        fontOfTexts_ = font;
    }
    if (const QStaticText* known = texts_.object(text)) {
        return *known;
    }
    QStaticText fresh(text);
    fresh.setTextFormat(Qt::PlainText);
    fresh.prepare({}, font);
    texts_.insert(text, new QStaticText(fresh));
    return fresh;
}

void BarDelegate::initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const {
    QStyledItemDelegate::initStyleOption(option, index);
    option->textElideMode = elisionOf(*option, option->displayAlignment);
}

QSize BarDelegate::sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const {
    return QStyledItemDelegate::sizeHint(option, index).expandedTo({0, 22});
}

} // namespace ws
