#pragma once

#include <QCache>
#include <QStaticText>
#include <QStyledItemDelegate>

namespace ws {

/// Paints the cells of large tables, with a thin bar under those whose `barRole` gives a share from 0 to 1.
class BarDelegate : public QStyledItemDelegate {
public:
    static constexpr int barRole = Qt::UserRole + 100;

    using QStyledItemDelegate::QStyledItemDelegate;
    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override;
    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override;

protected:
    void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override;

private:
    void paintPlainly(QPainter& painter, const QStyleOptionViewItem& option, const QModelIndex& index) const;
    QStaticText laidOut(const QString& text, const QFont& font) const;

    static constexpr int keptTexts = 1500; ///< A few screens
    mutable QCache<QString, QStaticText> texts_{keptTexts};
    mutable QFont fontOfTexts_;
};

} // namespace ws
