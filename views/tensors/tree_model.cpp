#include "tensors/tree_model.h"

#include "common/bar_delegate.h"
#include "common/theme.h"
#include "common/widgets.h"

#include <QFont>

namespace ws {
namespace {

using Column = TensorTreeModel::Column;

QVariant alignmentOf(int column) {
    const bool isNumber = column == Column::ParametersColumn || column >= Column::SizeColumn;
    return static_cast<int>(Qt::AlignVCenter | (isNumber ? Qt::AlignRight : Qt::AlignLeft));
}

const MeasureInfo& measureIn(int column) {
    return measures()[static_cast<size_t>(column - Column::FirstMeasureColumn)];
}

} // namespace

Ordering TensorTreeModel::orderingBy(int column, Qt::SortOrder order) {
    using By = Ordering::By;
    constexpr std::array byColumn{By::Name, By::Elements, By::Type, By::Parameters,
                                  By::Name, By::Role,     By::Part, By::Bytes};
    const bool isDescending = order == Qt::DescendingOrder;
    return column >= FirstMeasureColumn
               ? Ordering{By::Measure, measureIn(column).id, isDescending}
               : Ordering{byColumn[static_cast<size_t>(std::max(column, 0))], {}, isDescending};
}

TensorTreeModel::TensorTreeModel(Document& document) : document_(document) {
    connect(&document, &Document::listingChanged, this, [this] {
        beginResetModel();
        listing_ = document_.listed();
        edited_ = listing_->model;
        survey_ = document_.survey();
        arrangement_ = {listing_, &listing_->whole};
        countNonFinite();
        endResetModel();
    });
    connect(&document, &Document::outcomeChanged, this, [this] {
        const bool hasNews = edited_ != document_.edited() || survey_.changes != document_.survey().changes;
        edited_ = document_.edited();
        survey_ = document_.survey();
        if (hasNews) {
            repaintAll();
        }
    });
    connect(&document.scanner(), &Scanner::progressed, this, [this] {
        countNonFinite();
        repaintAll();
    });
    connect(&document, &Document::trainingChanged, this, &TensorTreeModel::repaintAll);
}

void TensorTreeModel::setArrangement(std::shared_ptr<const Arrangement> arrangement) {
    beginResetModel();
    arrangement_ = std::move(arrangement);
    endResetModel();
}

void TensorTreeModel::countNonFinite() {
    nonFinite_.clear();
    for (size_t weight = 0; weight < listing_->model->weights.size(); ++weight) {
        const Statistics* found = listing_->scan->find(weight);
        const int64_t count = found != nullptr ? found->nans + found->infinities : 0;
        for (size_t node = listing_->whole.nodeOfWeight[weight]; count > 0 && node != 0;
             node = listing_->tree.nodes[node].parent) {
            nonFinite_[node] += count;
        }
    }
}

void TensorTreeModel::repaintAll() {
    // A view repaints all that it shows for a change of several cells, so the first row is enough.
    if (rowCount({}) > 0) {
        Q_EMIT dataChanged(index(0, ShapeColumn, {}), index(0, columnCount({}) - 1, {}),
                           {Qt::ForegroundRole, Qt::CheckStateRole});
    }
}

QVariant TensorTreeModel::checkStateOf(const QModelIndex& index) const {
    // While the document changes, this may still be the previous listing.
    if (index.column() != TrainsColumn || listing_ != document_.counted()) {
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
    if (!index.isValid()) {
        return {};
    }
    const bool isCheckable = index.column() == TrainsColumn && checkStateOf(index).isValid();
    return Qt::ItemIsEnabled | Qt::ItemIsSelectable | (isCheckable ? Qt::ItemIsUserCheckable : Qt::NoItemFlags);
}

const ModuleTree::Node& TensorTreeModel::nodeAt(const QModelIndex& index) const {
    return listing_->tree.nodes[index.internalId()];
}

std::optional<size_t> TensorTreeModel::weightAt(const QModelIndex& index) const {
    return index.isValid() ? nodeAt(index).weight : std::nullopt;
}

QModelIndex TensorTreeModel::indexOfNode(size_t node) const {
    const Arrangement::Row& row = arrangement_->rows[node];
    const bool isShown = node != 0 && row.tensors > 0 && (!arrangement_->isFlat || listing_->tree.nodes[node].weight);
    return isShown ? createIndex(static_cast<int>(row.position), 0, node) : QModelIndex();
}

QModelIndex TensorTreeModel::index(int row, int column, const QModelIndex& parent) const {
    const bool isInside = row >= 0 && row < rowCount(parent) && column >= 0 && column < columnCount({});
    return isInside ? createIndex(row, column, arrangement_->childrenOf(parent.internalId())[static_cast<size_t>(row)])
                    : QModelIndex();
}

QModelIndex TensorTreeModel::parent(const QModelIndex& child) const {
    return child.isValid() ? indexOfNode(arrangement_->rows[child.internalId()].parent) : QModelIndex();
}

int TensorTreeModel::rowCount(const QModelIndex& parent) const {
    return arrangement_ && parent.column() <= 0 ? static_cast<int>(arrangement_->rows[parent.internalId()].childCount)
                                                : 0;
}

int TensorTreeModel::columnCount(const QModelIndex& /*parent*/) const {
    return FirstMeasureColumn + static_cast<int>(measures().size());
}

std::optional<double> TensorTreeModel::measureAt(const QModelIndex& index) const {
    const std::optional<size_t> weight = weightAt(index);
    if (const auto broken = nonFinite_.find(index.internalId());
        broken != nonFinite_.end() && index.column() == columnOf(Measure::NonFinite)) {
        return broken->second;
    }
    return weight && index.column() >= FirstMeasureColumn ? survey_.valueOf(measureIn(index.column()).id, *weight)
                                                          : std::nullopt;
}

std::string TensorTreeModel::textAt(const QModelIndex& index) const {
    const ModuleTree::Node& node = nodeAt(index);
    const Arrangement::Row& row = arrangement_->rows[index.internalId()];
    const Weight* weight = node.weight ? &edited_->weights[*node.weight] : nullptr;
    switch (index.column()) {
    case NameColumn:
        return arrangement_->isFlat && weight != nullptr ? weight->name : node.label;
    case ShapeColumn: {
        std::string shape = weight != nullptr ? formatShape(weight->values->shape()) : "";
        std::erase(shape, ' ');
        return weight != nullptr ? shape : countOf(row.tensors, "tensor");
    }
    case TypeColumn:
        return weight != nullptr ? shortTypeName(*weight) : "";
    case ParametersColumn:
        return weight == nullptr || listing_->isStored ? formatShortCount(row.parameters)
               : !isParameter(weight->role)            ? std::string(roleName(weight->role))
               : weight->tiedTo.empty()                ? formatShortCount(row.parameters)
                                                       : "tied";
    case RoleColumn:
        return weight != nullptr ? std::string(roleName(weight->role)) : "";
    case PartColumn:
        return weight != nullptr ? nameOfPart(weight->part) : "";
    case SizeColumn:
        return formatBytes(row.bytes);
    default:
        const std::optional<double> value = measureAt(index);
        return value ? formatMeasure(*value, measureIn(index.column()).unit) : "";
    }
}

std::string TensorTreeModel::fullTextAt(const QModelIndex& index) const {
    const Arrangement::Row& row = arrangement_->rows[index.internalId()];
    if (const std::optional<double> value = measureAt(index)) {
        return fmt::format("{}", *value);
    }
    if (index.column() == ParametersColumn || index.column() == SizeColumn) {
        return std::to_string(index.column() == SizeColumn ? row.bytes : row.parameters);
    }
    return index.column() == NameColumn || index.column() == TrainsColumn ? listing_->tree.nameOf(index.internalId())
                                                                          : textAt(index);
}

QColor TensorTreeModel::colourAt(const QModelIndex& index) const {
    const theme::Colours& colours = theme::colours();
    const std::optional<size_t> weight = weightAt(index);
    const bool isBroken = nonFinite_.contains(index.internalId());
    if (index.column() != NameColumn) {
        return isBroken && index.column() == columnOf(Measure::NonFinite) ? colours.error : colours.muted;
    }
    return isBroken                                                                           ? colours.error
           : weight && isEdited(edited_->weights[*weight], listing_->model->weights[*weight]) ? colours.accent
                                                                                              : colours.text;
}

QVariant TensorTreeModel::fontAt(const QModelIndex& index) const {
    const std::optional<size_t> weight = weightAt(index);
    if (!weight || !edited_->weights[*weight].isDropped) {
        return {};
    }
    QFont font;
    font.setStrikeOut(true);
    return font;
}

double TensorTreeModel::barAt(const QModelIndex& index) const {
    if (index.column() == SizeColumn) {
        return static_cast<double>(arrangement_->rows[index.internalId()].bytes) /
               static_cast<double>(std::max<int64_t>(arrangement_->rows[0].bytes, 1));
    }
    const std::optional<double> value = measureAt(index);
    return value && measureIn(index.column()).unit == MeasureInfo::Unit::Share ? *value : 0;
}

QVariant TensorTreeModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) {
        return {};
    }
    switch (role) {
    case Qt::DisplayRole:
        return shown(textAt(index));
    case Qt::TextAlignmentRole:
        return alignmentOf(index.column());
    case Qt::CheckStateRole:
        return checkStateOf(index);
    case Qt::ToolTipRole:
        if (index.column() == TrainsColumn) {
            return checkStateOf(index).isValid() ? "Freeze or unfreeze this, to see the trainable count change" : "";
        }
        return fullTextAt(index).empty() ? QString() : shownAsTooltip(fullTextAt(index));
    case Qt::ForegroundRole:
        return colourAt(index);
    case Qt::FontRole:
        return fontAt(index);
    case BarDelegate::barRole:
        return barAt(index);
    default:
        return {};
    }
}

QVariant TensorTreeModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= columnCount({})) {
        return {};
    }
    if (section >= FirstMeasureColumn && (role == Qt::DisplayRole || role == Qt::ToolTipRole)) {
        return shown(role == Qt::DisplayRole ? measureIn(section).shortName : measureIn(section).name);
    }
    if (role == Qt::DisplayRole) {
        return QStringList{"Name",   "Shape", "Type", listing_ && listing_->isStored ? "Elements" : "Params",
                           "Trains", "Role",  "Part", "Size"}[section];
    }
    return role == Qt::TextAlignmentRole ? alignmentOf(section) : QVariant();
}

} // namespace ws
