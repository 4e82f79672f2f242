#include "tensors/tree_model.h"

#include "base/text.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "export/pass.h"

namespace ws {
namespace {

QVariant alignmentOf(int column) {
    return static_cast<int>(Qt::AlignVCenter |
                            (column == TensorTreeModel::ParametersColumn ? Qt::AlignRight : Qt::AlignLeft));
}

std::string shortTypeName(const Weight& weight) {
    const std::string_view code = elementType(weight.values->dtype()).safetensors;
    return weight.packing || code.empty() ? weight.typeName() : lowerCase(code);
}

} // namespace

void TensorTreeModel::setModel(std::shared_ptr<const OpenedModel> opened) {
    beginResetModel();
    opened_ = std::move(opened);
    edited_ = opened_->model;
    endResetModel();
}

void TensorTreeModel::setEdited(ModelPtr edited) {
    edited_ = std::move(edited);
    // A view repaints all that it shows for a change of several cells, so the top level is enough.
    if (const int rows = rowCount({}); rows > 0) {
        Q_EMIT dataChanged(index(0, ShapeColumn, {}), index(rows - 1, ParametersColumn, {}), {Qt::ForegroundRole});
    }
}

QModelIndex TensorTreeModel::indexOfWeight(size_t weight) const {
    const auto& nodes = opened_->tree.nodes;
    const auto found = std::ranges::find(nodes, std::optional(weight), &ModuleTree::Node::weight);
    return found == nodes.end() ? QModelIndex() : indexOfNode(static_cast<size_t>(found - nodes.begin()));
}

const ModuleTree::Node& TensorTreeModel::nodeAt(const QModelIndex& index) const {
    return opened_->tree.nodes[index.isValid() ? index.internalId() : 0];
}

QModelIndex TensorTreeModel::indexOfNode(size_t node) const {
    return node == 0 ? QModelIndex() : createIndex(static_cast<int>(opened_->tree.nodes[node].position), 0, node);
}

QModelIndex TensorTreeModel::index(int row, int column, const QModelIndex& parent) const {
    return hasIndex(row, column, parent) ? createIndex(row, column, nodeAt(parent).children[static_cast<size_t>(row)])
                                         : QModelIndex();
}

QModelIndex TensorTreeModel::parent(const QModelIndex& child) const {
    return child.isValid() ? indexOfNode(nodeAt(child).parent) : QModelIndex();
}

int TensorTreeModel::rowCount(const QModelIndex& parent) const {
    return opened_ && parent.column() <= 0 ? static_cast<int>(nodeAt(parent).children.size()) : 0;
}

QString TensorTreeModel::textOf(const ModuleTree::Node& node, int column) const {
    if (column == NameColumn) {
        return shown(node.label);
    }
    if (!node.weight) {
        return column == ParametersColumn ? shown(formatShortCount(node.parameters)) : QString();
    }
    const Weight& weight = edited_->weights[*node.weight];
    if (column == ParametersColumn) {
        return shown(!isParameter(weight.role) ? std::string(roleName(weight.role))
                     : weight.tiedTo.empty()   ? formatShortCount(node.parameters)
                                               : "tied");
    }
    return column == ShapeColumn ? shown(formatShape(weight.values->shape())).remove(' ')
                                 : shown(shortTypeName(weight));
}

QVariant TensorTreeModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) {
        return {};
    }
    const ModuleTree::Node& node = nodeAt(index);
    const Weight* weight = node.weight ? &edited_->weights[*node.weight] : nullptr;
    switch (role) {
    case Qt::DisplayRole:
        return textOf(node, index.column());
    case Qt::TextAlignmentRole:
        return alignmentOf(index.column());
    case Qt::ToolTipRole:
        return shownAsTooltip(weight != nullptr ? weight->name + ", " + formatShape(weight->values->shape())
                                                : node.label);
    case Qt::ForegroundRole:
        if (index.column() != NameColumn) {
            return theme::muted;
        }
        return node.weight && isEdited(*weight, opened_->model->weights[*node.weight]) ? theme::accent : theme::text;
    case weightIndexRole:
        return node.weight ? QVariant(qulonglong{*node.weight}) : QVariant();
    case fullNameRole:
        return weight != nullptr ? QVariant(shown(weight->name)) : QVariant();
    default:
        return {};
    }
}

QVariant TensorTreeModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal) {
        return {};
    }
    if (role == Qt::DisplayRole) {
        return QStringList{"Name", "Shape", "Type", "Params"}.value(section);
    }
    return role == Qt::TextAlignmentRole ? alignmentOf(section) : QVariant();
}

} // namespace ws
