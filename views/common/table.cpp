#include "common/table.h"

#include "base/text.h"
#include "common/bar_delegate.h"
#include "common/widgets.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QHeaderView>
#include <QKeyEvent>

namespace ws {

class Table::Rows final : public QAbstractTableModel {
public:
    using QAbstractTableModel::QAbstractTableModel;

    std::vector<Column> columns;
    std::vector<size_t> items;

    void reset(std::vector<Column> newColumns, std::vector<size_t> newItems) {
        beginResetModel();
        columns = std::move(newColumns);
        items = std::move(newItems);
        endResetModel();
    }

    const Column& columnAt(int column) const { return columns[static_cast<size_t>(column)]; }
    size_t itemAt(const QModelIndex& index) const { return items[static_cast<size_t>(index.row())]; }
    int rowCount(const QModelIndex& parent) const override {
        return parent.isValid() ? 0 : static_cast<int>(items.size());
    }
    int columnCount(const QModelIndex& parent) const override {
        return parent.isValid() ? 0 : static_cast<int>(columns.size());
    }

    QVariant data(const QModelIndex& index, int role) const override {
        // Laying out a value of megabytes would freeze the window.
        constexpr size_t longestShown = 400;
        if (!index.isValid()) {
            return {};
        }
        const Column& column = columnAt(index.column());
        switch (role) {
        case Qt::DisplayRole:
            return shown(column.text(itemAt(index)).substr(0, longestShown));
        case Qt::ToolTipRole:
            return column.width == 0 ? shownAsTooltip(column.text(itemAt(index)).substr(0, longestShown)) : QVariant();
        case Qt::TextAlignmentRole:
            return headerData(index.column(), Qt::Horizontal, role);
        case Qt::ForegroundRole:
            return column.colour ? column.colour(itemAt(index)) : QVariant();
        case BarDelegate::barRole:
            return column.bar ? column.bar(itemAt(index)) : QVariant();
        default:
            return {};
        }
    }

    QVariant headerData(int section, Qt::Orientation orientation, int role) const override {
        if (orientation != Qt::Horizontal || section < 0 || section >= columnCount({})) {
            return {};
        }
        if (role == Qt::TextAlignmentRole) {
            return static_cast<int>(Qt::AlignVCenter | (columnAt(section).number ? Qt::AlignRight : Qt::AlignLeft));
        }
        return role == Qt::DisplayRole ? columnAt(section).title : QVariant();
    }

    void sort(int section, Qt::SortOrder order) override {
        if (section < 0 || section >= columnCount({})) {
            return;
        }
        struct Keyed {
            std::optional<double> number;
            std::string text;
            size_t item;
        };
        const Column& column = columnAt(section);
        std::vector<Keyed> keyed(items.size());
        std::ranges::transform(items, keyed.begin(), [&](size_t item) {
            return column.number ? Keyed{column.number(item), {}, item} : Keyed{0, column.text(item), item};
        });
        std::ranges::stable_sort(keyed, [&](const Keyed& first, const Keyed& second) {
            if (!first.number || !second.number) {
                return first.number && !second.number;
            }
            const Keyed& a = order == Qt::AscendingOrder ? first : second;
            const Keyed& b = order == Qt::AscendingOrder ? second : first;
            return column.number ? a.number < b.number : naturalLess(a.text, b.text);
        });
        beginResetModel();
        std::ranges::transform(keyed, items.begin(), &Keyed::item);
        endResetModel();
    }
};

Table::Table(const char* name, const QString& accessibleName) : rows_(new Rows(this)) {
    setObjectName(name);
    setAccessibleName(accessibleName);
    setModel(rows_);
    setItemDelegate(new BarDelegate(this));
    setSelectionBehavior(SelectRows);
    setSelectionMode(SingleSelection);
    setTabKeyNavigation(false);
    setShowGrid(false);
    setHorizontalScrollMode(ScrollPerPixel);
    setWordWrap(false);
    verticalHeader()->hide();
    verticalHeader()->setSectionResizeMode(QHeaderView::Fixed);
    verticalHeader()->setDefaultSectionSize(24);
    horizontalHeader()->setHighlightSections(false);
    setSortingEnabled(true);
    connect(this, &QTableView::clicked, this,
            [this](const QModelIndex& index) { Q_EMIT itemOpened(rows_->itemAt(index)); });
}

void Table::setItems(std::vector<Column> columns, std::vector<size_t> items) {
    horizontalHeader()->setSortIndicator(-1, Qt::AscendingOrder);
    rows_->reset(std::move(columns), std::move(items));
    for (int section = 0; section < rows_->columnCount({}); ++section) {
        setColumnWidth(section, rows_->columnAt(section).width);
    }
    stretchColumns();
}

void Table::setColumns(std::vector<Column> columns) {
    for (size_t section = 0; section < std::min(columns.size(), rows_->columns.size()); ++section) {
        if (columns[section].width != rows_->columns[section].width) {
            setColumnWidth(static_cast<int>(section), columns[section].width);
        }
    }
    rows_->columns = std::move(columns);
    stretchColumns();
    if (rows_->rowCount({}) > 0) {
        Q_EMIT rows_->dataChanged(rows_->index(0, 0),
                                  rows_->index(rows_->rowCount({}) - 1, rows_->columnCount({}) - 1));
    }
}

void Table::stretchColumns() {
    // Qt's own stretching would shrink a name to nothing before it scrolled.
    constexpr int narrowest = 120;
    const auto stretching = static_cast<int>(std::ranges::count(rows_->columns, 0, &Column::width));
    int room = viewport()->width();
    for (int section = 0; section < rows_->columnCount({}); ++section) {
        room -= rows_->columnAt(section).width > 0 ? columnWidth(section) : 0;
    }
    for (int section = 0; section < rows_->columnCount({}); ++section) {
        if (rows_->columnAt(section).width == 0) {
            setColumnWidth(section, std::max(room / stretching, narrowest));
        }
    }
}

void Table::resizeEvent(QResizeEvent* event) {
    QTableView::resizeEvent(event);
    stretchColumns();
}

std::optional<size_t> Table::currentItem() const {
    return currentIndex().isValid() ? std::optional(rows_->itemAt(currentIndex())) : std::nullopt;
}

void Table::selectItem(size_t item) {
    selectRow(static_cast<int>(std::ranges::find(rows_->items, item) - rows_->items.begin()));
}

void Table::copy() {
    if (const std::optional<size_t> item = currentItem()) {
        const Column& column = rows_->columnAt(currentIndex().column());
        const std::optional<double> number = column.number ? column.number(*item) : std::nullopt;
        QGuiApplication::clipboard()->setText(
            QString::fromStdString(number ? fmt::format("{}", *number) : asUtf8(column.text(*item))));
    }
}

std::function<std::string()> Table::csv() const {
    return [columns = rows_->columns, items = rows_->items] {
        std::vector<std::string> cells(columns.size());
        std::ranges::transform(columns, cells.begin(), [](const Column& column) { return csvCell(column.title); });
        std::string text = join(cells, ",") + "\r\n";
        for (const size_t item : items) {
            std::ranges::transform(columns, cells.begin(), [&](const Column& column) {
                const std::optional<double> number = column.number ? column.number(item) : std::nullopt;
                return number ? fmt::format("{}", *number) : csvCell(column.text(item));
            });
            text += join(cells, ",") + "\r\n";
        }
        return text;
    };
}

void Table::currentChanged(const QModelIndex& current, const QModelIndex& previous) {
    QTableView::currentChanged(current, previous);
    if (current.isValid() && current.row() != previous.row()) {
        Q_EMIT itemChosen(rows_->itemAt(current));
    }
}

void Table::keyPressEvent(QKeyEvent* event) {
    const std::optional<size_t> item = currentItem();
    if (item && (event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter)) {
        Q_EMIT itemOpened(*item);
    }
    QTableView::keyPressEvent(event);
}

} // namespace ws
