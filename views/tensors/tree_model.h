#pragma once

#include "document/document.h"

#include <QAbstractItemModel>

namespace ws {

/// The opened model's module tree. Tensors that the recipe edits stand out, with their new shape and type.
class TensorTreeModel : public QAbstractItemModel {
    Q_OBJECT

public:
    enum Column : uint8_t { NameColumn, ShapeColumn, TypeColumn, ParametersColumn, ColumnCount };
    static constexpr int weightIndexRole = Qt::UserRole;  ///< Invalid for a module
    static constexpr int fullNameRole = Qt::UserRole + 1; ///< Invalid for a module

    void setModel(std::shared_ptr<const OpenedModel> opened);
    /// `edited` has the opened model's weights, in the same order.
    void setEdited(ModelPtr edited);

    QModelIndex indexOfWeight(size_t weight) const;

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex& /*parent*/) const override { return ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    const ModuleTree::Node& nodeAt(const QModelIndex& index) const;
    QModelIndex indexOfNode(size_t node) const;
    QString textOf(const ModuleTree::Node& node, int column) const;

    std::shared_ptr<const OpenedModel> opened_;
    ModelPtr edited_;
};

} // namespace ws
