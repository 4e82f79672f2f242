#pragma once

#include "document/document.h"

#include <QAbstractItemModel>

namespace ws {

/// The listed model's tensors in some arrangement. Those that the recipe edits stand out, with their new shape and
/// type.
class TensorTreeModel : public QAbstractItemModel {
    Q_OBJECT

public:
    /// After these comes one for each measure.
    enum Column : uint8_t {
        NameColumn,
        ShapeColumn,
        TypeColumn,
        ParametersColumn,
        TrainsColumn,
        RoleColumn,
        PartColumn,
        SizeColumn,
        FirstMeasureColumn
    };
    static constexpr int columnOf(Measure measure) { return FirstMeasureColumn + static_cast<int>(measure); }
    static Ordering orderingBy(int column, Qt::SortOrder order);

    explicit TensorTreeModel(Document& document);

    void setArrangement(std::shared_ptr<const Arrangement> arrangement);
    const std::shared_ptr<const Arrangement>& arrangement() const { return arrangement_; }

    /// Invalid for what is not shown.
    QModelIndex indexOfNode(size_t node) const;
    std::optional<size_t> weightAt(const QModelIndex& index) const;
    /// What a cell stands for: a whole name, or a number in full.
    std::string fullTextAt(const QModelIndex& index) const;

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent) const override;
    bool hasChildren(const QModelIndex& parent) const override { return rowCount(parent) > 0; }
    int columnCount(const QModelIndex& parent) const override;
    QVariant data(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    const ModuleTree::Node& nodeAt(const QModelIndex& index) const;
    QVariant checkStateOf(const QModelIndex& index) const;
    void countNonFinite();
    void repaintAll();
    QVariant fontAt(const QModelIndex& index) const;
    std::optional<double> measureAt(const QModelIndex& index) const;
    std::string textAt(const QModelIndex& index) const;
    QColor colourAt(const QModelIndex& index) const;
    double barAt(const QModelIndex& index) const;

    Document& document_;
    ListingPtr listing_;
    ModelPtr edited_;
    Survey survey_;
    std::map<size_t, int64_t> nonFinite_; ///< For the nodes that have any, so that a closed module shows them
    std::shared_ptr<const Arrangement> arrangement_;
};

} // namespace ws
