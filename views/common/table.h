#pragma once

#include "common/offers.h"

#include <QTableView>

#include <optional>

namespace ws {

/// A list of any length whose cells are made when they are seen.
class Table : public QTableView, public OffersText, public OffersTable {
    Q_OBJECT

public:
    /// The functions take an item's number. They hold what they read, and are safe on any thread.
    struct Column {
        const char* title;
        int width; ///< Zero makes the column take the spare width
        std::function<std::string(size_t)> text;
        /// Makes the column one of numbers: they sort it, and go into CSV unrounded.
        std::function<std::optional<double>(size_t)> number{};
        std::function<double(size_t)> bar{};
        std::function<QColor(size_t)> colour{};
    };

    Table(const char* name, const QString& accessibleName);

    /// Shows these items, in this order until a header is clicked.
    void setItems(std::vector<Column> columns, std::vector<size_t> items);
    /// The same columns with new contents. The order and the selection stay.
    void setColumns(std::vector<Column> columns);
    std::optional<size_t> currentItem() const;
    void selectItem(size_t item);

    void copy() override;
    std::function<std::string()> csv() const override;

Q_SIGNALS:
    void itemChosen(size_t item);
    /// By a click or the Enter key.
    void itemOpened(size_t item);

protected:
    void currentChanged(const QModelIndex& current, const QModelIndex& previous) override;
    void keyPressEvent(QKeyEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    class Rows;

    void stretchColumns();

    Rows* rows_;
};

} // namespace ws
