#include "tensors/tree_model.h"

#include "base/text.h"
#include "common/theme.h"
#include "common/widgets.h"

namespace ws {
namespace {

QVariant alignmentOf(int column) {
    return static_cast<int>(Qt::AlignVCenter |
                            (column == TensorTreeModel::ParametersColumn ? Qt::AlignRight : Qt::AlignLeft));
}

std::string shortTypeName(const Weight& weight) {
    const std::string_view code = elementType(weight.values->dtype()).safetensors;
    const std::string name = weight.isQuantized() || code.empty() ? weight.typeName() : lowerCase(code);
    const size_t detail = std::min({name.find("_packed"), name.find("_scaled"), name.find("_e")});
    return name.substr(name.starts_with("llm_") ? 4 : 0, detail);
}

} // namespace

TensorTreeModel::TensorTreeModel(Document& document) : document_(document) {
    connect(&document, &Document::listingChanged, this, [this] {
        beginResetModel();
        opened_ = document_.listed();
        edited_ = opened_->model;
        endResetModel();
    });
    connect(&document, &Document::planChanged, this, [this] {
        edited_ = document_.edited();
        repaintAll();
    });
    connect(&document, &Document::trainingChanged, this, &TensorTreeModel::repaintAll);
}

void TensorTreeModel::repaintAll() {
    // A view repaints all that it shows for a change of several cells, so the top level is enough.
    if (const int rows = rowCount({}); rows > 0) {
        Q_EMIT dataChanged(index(0, ShapeColumn, {}), index(rows - 1, TrainsColumn, {}),
                           {Qt::ForegroundRole, Qt::CheckStateRole});
    }
}

QVariant TensorTreeModel::checkStateOf(const QModelIndex& index) const {
    // While the document changes, this may still be the listing before.
    if (index.column() != TrainsColumn || opened_ != document_.counted()) {
        return {};
    }
    switch (document_.training().stateOf(index.internalId())) {
    case TrainingChoice::State::Frozen:
        return Qt::Unchecked;
    case TrainingChoice::State::Mixed:
        return Qt::PartiallyChecked;
    case TrainingChoice::State::Trains:
        return Qt::Checked;
    default:
        return {};
    }
}

bool TensorTreeModel::setData(const QModelIndex& index, const QVariant& value, int role) {
    if (role != Qt::CheckStateRole || !checkStateOf(index).isValid()) {
        return false;
    }
    document_.setTrains(index.internalId(), value.toInt() != Qt::Unchecked);
    return true;
}

Qt::ItemFlags TensorTreeModel::flags(const QModelIndex& index) const {
    return QAbstractItemModel::flags(index) |
           (checkStateOf(index).isValid() ? Qt::ItemIsUserCheckable : Qt::NoItemFlags);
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
    if (column == NameColumn || column == TrainsColumn) {
        return column == NameColumn ? shown(node.label) : QString();
    }
    if (!node.weight) {
        return column == ParametersColumn ? shown(formatShortCount(node.parameters)) : QString();
    }
    const Weight& weight = edited_->weights[*node.weight];
    if (column == ParametersColumn) {
        return shown(opened_->isStored           ? formatShortCount(node.parameters)
                     : !isParameter(weight.role) ? std::string(roleName(weight.role))
                     : weight.tiedTo.empty()     ? formatShortCount(node.parameters)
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
    case Qt::CheckStateRole:
        return checkStateOf(index);
    case Qt::ToolTipRole:
        if (index.column() == TrainsColumn) {
            return checkStateOf(index).isValid() ? "Freeze or unfreeze this, to see the trainable count change" : "";
        }
        return shownAsTooltip(weight != nullptr ? fmt::format("{}, {}, {}", weight->name,
                                                              formatShape(weight->values->shape()), weight->typeName())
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
        return QStringList{"Name", "Shape", "Type", opened_ && opened_->isStored ? "Elements" : "Params", "Trains"}
            .value(section);
    }
    return role == Qt::TextAlignmentRole ? alignmentOf(section) : QVariant();
}

} // namespace ws
