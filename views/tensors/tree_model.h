#pragma once

#include "document/document.h"

#include <QAbstractItemModel>

namespace ws {

/// The listed model's module tree. Tensors that the recipe edits stand out, with their new shape and type.
class TensorTreeModel : public QAbstractItemModel {
    Q_OBJECT

public:
    enum Column : uint8_t { NameColumn, ShapeColumn, TypeColumn, ParametersColumn, TrainsColumn, ColumnCount };
    static constexpr int weightIndexRole = Qt::UserRole;  ///< Invalid for a module
    static constexpr int fullNameRole = Qt::UserRole + 1; ///< Invalid for a module

    explicit TensorTreeModel(Document& document);

    QModelIndex indexOfWeight(size_t weight) const;

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex& /*parent*/) const override { return ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    const ModuleTree::Node& nodeAt(const QModelIndex& index) const;
    QModelIndex indexOfNode(size_t node) const;
    QVariant checkStateOf(const QModelIndex& index) const;
    void repaintAll();
    QString textOf(const ModuleTree::Node& node, int column) const;

    Document& document_;
    ListingPtr opened_;
    ModelPtr edited_;
};

} // namespace ws
