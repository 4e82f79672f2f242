#include "tensors/tensor_browser.h"

#include "common/bar_delegate.h"
#include "common/widgets.h"

#include <QCheckBox>
#include <QClipboard>
#include <QGuiApplication>
#include <QHeaderView>
#include <QKeyEvent>
#include <QLineEdit>
#include <QScrollBar>
#include <QTreeView>

namespace ws {
namespace {

using Column = TensorTreeModel::Column;

/// Follows the modules that hold most of their parent's parameters, from the root down.
std::vector<size_t> trunkOf(const ModuleTree& tree) {
    std::vector<size_t> trunk{0};
    for (bool grew = true; grew;) {
        const ModuleTree::Node& last = tree.nodes[trunk.back()];
        const auto child = std::ranges::find_if(last.children, [&](size_t node) {
            return !tree.nodes[node].weight && tree.nodes[node].parameters > last.parameters / 2;
        });
        grew = child != last.children.end();
        if (grew) {
            trunk.push_back(*child);
        }
    }
    return trunk;
}

/// The same tensor in a new listing, or a part of it, or else the first matrix of the main module.
size_t weightLike(const std::string& name, const Listing& listing) {
    const std::vector<Weight>& weights = listing.model->weights;
    auto found = std::ranges::find(weights, name, &Weight::name);
    if (const std::string module = moduleOf(name) + "."; found == weights.end()) {
        found = std::ranges::find_if(weights, [&](const Weight& weight) { return weight.name.starts_with(module); });
    }
    if (found == weights.end()) {
        const std::vector<size_t> trunk = trunkOf(listing.tree);
        const std::string main = trunk.size() > 1 ? listing.tree.nameOf(trunk[1]) : "";
        found = std::ranges::find_if(weights, [&](const Weight& weight) {
            return (weight.role == Role::Linear || weight.role == Role::Convolution) && weight.name.starts_with(main);
        });
    }
    return found == weights.end() ? 0 : static_cast<size_t>(found - weights.begin());
}

} // namespace

TensorBrowser::TensorBrowser(Document& document)
    : document_(document), arranger_(document.workspace(), Priority::Interactive),
      model_(new TensorTreeModel(document)), search_(makeSearchBox("tensorSearch", "Filter tensors", {})),
      tree_(new QTreeView), matches_(new Banner("caption", "matchCount")), asStored_(new QCheckBox("As stored")) {
    setProperty("kind", "panel");
    setMinimumWidth(260);
    model_->setParent(this);
    search_->setToolTip(
        "Every word must match:\nmlp, or *.0.*weight – a part of the name, or a glob\n"
        "768x3072, shape:*x768 or shape:768 – the shape\ntype:bf16, role:linear and part:experts\n-bias – not this");
    asStored_->setObjectName("asStored");
    asStored_->setToolTip("List the codes, scales and other tensors that the file holds");
    setLayout(makeColumn({makeRow({search_, asStored_}), matches_, tree_}, 6, {10, 10, 10, 0}));
    setUpTree();
    search_->installEventFilter(this);

    resort_.setSingleShot(true);
    resort_.setInterval(700);
    const auto followValues = [this] {
        if (tree_->header()->sortIndicatorSection() >= Column::FirstMeasureColumn && !resort_.isActive()) {
            resort_.start();
        }
    };
    connect(&resort_, &QTimer::timeout, this, &TensorBrowser::rearrange);
    connect(&document.scanner(), &Scanner::progressed, this, followValues);
    connect(&document, &Document::outcomeChanged, this, followValues);
    connect(search_, &QLineEdit::textChanged, this, &TensorBrowser::rearrange);
    connect(asStored_, &QCheckBox::clicked, &document, &Document::setShowsStored);
    connect(&document, &Document::listingChanged, this, &TensorBrowser::showListing);
    connect(&document, &Document::recipeChanged, this, &TensorBrowser::showColumns);
}

void TensorBrowser::setUpTree() {
    tree_->setObjectName("tensorTree");
    tree_->setAccessibleName("Tensors");
    tree_->setModel(model_);
    tree_->setItemDelegate(new BarDelegate(tree_));
    tree_->setUniformRowHeights(true);
    tree_->setSelectionMode(QAbstractItemView::ExtendedSelection);
    tree_->setIndentation(12);
    tree_->setTextElideMode(Qt::ElideMiddle);
    tree_->installEventFilter(this);
    tree_->viewport()->installEventFilter(this);
    QHeaderView& header = *tree_->header();
    header.setStretchLastSection(false);
    header.setSectionsClickable(true);
    header.setSortIndicator(Column::NameColumn, Qt::AscendingOrder);
    constexpr std::array widths{200, 104, 54, 68, 50, 88, 150, 74, 80, 80, 88};
    for (int column = 0; column < header.count(); ++column) {
        header.resizeSection(column, column < std::ssize(widths) ? widths[static_cast<size_t>(column)] : 80);
    }

    connect(&header, &QHeaderView::sortIndicatorChanged, this, [this](int column) {
        tree_->header()->setSortIndicatorShown(column != Column::TrainsColumn);
        showColumns();
        rearrange();
    });
    // A reset clears the selection without a signal.
    connect(model_, &QAbstractItemModel::modelAboutToBeReset, this, [this] { document_.setSelection({}); });
    connect(tree_->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] {
        const QModelIndexList rows = tree_->selectionModel()->selectedRows();
        std::vector<std::string> globs;
        for (const QModelIndex& row : rows) {
            globs.push_back(globFor(model_->fullTextAt(row)));
        }
        document_.setSelection(std::move(globs));
        if (const std::optional<size_t> weight = model_->weightAt(
                rows.contains(tree_->currentIndex().siblingAtColumn(0)) ? tree_->currentIndex() : rows.value(0))) {
            chosen_ = weight;
            chosenName_ = document_.listed()->model->weights[*weight].name;
            Q_EMIT weightChosen(*weight);
        }
    });
    const auto open = [this](const QModelIndex& index) {
        if (const std::optional<size_t> weight = model_->weightAt(index);
            weight && index.column() != Column::TrainsColumn) {
            Q_EMIT weightOpened(*weight);
        }
    };
    connect(tree_, &QTreeView::activated, this, open);
    connect(tree_, &QTreeView::clicked, this, [this, open](const QModelIndex& index) {
        open(isWide_ || tree_->selectionModel()->selectedRows().size() > 1 ? QModelIndex() : index);
    });
    const auto noteExpansion = [this](const QModelIndex& index) {
        if (!isRestoring_ && matches_->text().isEmpty()) {
            tree_->isExpanded(index) ? void(expanded_.insert(index.internalId()))
                                     : void(expanded_.erase(index.internalId()));
        }
        QTimer::singleShot(0, this, &TensorBrowser::preferVisibleRows);
    };
    connect(tree_, &QTreeView::expanded, this, noteExpansion);
    connect(tree_, &QTreeView::collapsed, this, noteExpansion);
    connect(tree_->verticalScrollBar(), &QScrollBar::valueChanged, this, &TensorBrowser::preferVisibleRows,
            Qt::QueuedConnection);
}

bool TensorBrowser::eventFilter(QObject* watched, QEvent* event) {
    if (watched == tree_->viewport() && event->type() == QEvent::Resize) {
        showColumns();
    }
    const int key = event->type() == QEvent::KeyPress ? static_cast<QKeyEvent*>(event)->key() : 0;
    if (watched == search_ && (key == Qt::Key_Down || key == Qt::Key_Return)) {
        focusTree();
        return true;
    }
    // The view's own space bar reaches a check box only from that column.
    if (watched == tree_ && key == Qt::Key_Space && isWide_) {
        const QModelIndex box = tree_->currentIndex().siblingAtColumn(Column::TrainsColumn);
        model_->setData(box, box.data(Qt::CheckStateRole) == Qt::Checked ? Qt::Unchecked : Qt::Checked,
                        Qt::CheckStateRole);
        return true;
    }
    return false;
}

void TensorBrowser::setWide(bool isWide) {
    isWide_ = isWide;
    search_->setPlaceholderText(
        isWide ? "Filter by name, glob, shape, type, role or part:   mlp   *.0.*weight   768x3072   "
                 "type:bf16   role:linear   part:experts   -bias"
               : "Filter by name, glob, shape, type: or role:");
    showColumns();
}

void TensorBrowser::showColumns() {
    if (!document_.listed()) {
        return;
    }
    const int room = tree_->viewport()->width();
    const auto isShown = [&](int column) {
        if (column == Column::NameColumn || column == tree_->header()->sortIndicatorSection()) {
            return true;
        }
        if (!isWide_) {
            return !model_->arrangement()->isFlat &&
                   (column == Column::ParametersColumn || (column == Column::ShapeColumn && room >= 400) ||
                    (column == Column::TypeColumn && room >= 460));
        }
        if (column >= TensorTreeModel::columnOf(Measure::Sparsity)) {
            return !document_.recipe().steps.empty();
        }
        return column != TensorTreeModel::columnOf(Measure::RootMeanSquare) &&
               (column != Column::TrainsColumn || !document_.listed()->isStored);
    };
    int taken = 0;
    for (int column = 1; column < model_->columnCount({}); ++column) {
        tree_->setColumnHidden(column, !isShown(column));
        taken += tree_->columnWidth(column);
    }
    tree_->setColumnWidth(Column::NameColumn, std::max(room - taken, isWide_ ? 230 : 100));
}

void TensorBrowser::focusSearch() {
    search_->setFocus();
    search_->selectAll();
}

void TensorBrowser::focusTree() {
    tree_->setFocus();
}

void TensorBrowser::showListing() {
    const Listing& listing = *document_.listed();
    asStored_->setVisible(document_.hasStoredView());
    asStored_->setChecked(listing.isStored);
    chosen_.reset();
    expanded_.clear();
    search_->clear();
    tree_->header()->setSortIndicator(Column::NameColumn, Qt::AscendingOrder);
    arranger_.abandon();
    matches_->setText({});
    matches_->hide();
    showColumns();
    if (listing.model->weights.empty()) {
        return;
    }
    for (const size_t node : trunkOf(listing.tree)) {
        tree_->expand(model_->indexOfNode(node));
    }
    const size_t node = listing.whole.nodeOfWeight[weightLike(chosenName_, listing)];
    reveal(node);
    // The whole of its layer is opened, since that shows what every layer holds.
    constexpr int64_t largestOpened = 40;
    for (size_t above = node; above != 0; above = listing.tree.nodes[above].parent) {
        if (!listing.tree.nodes[above].weight && isInNumberedBlock(listing.tree.nodes[above].label)) {
            tree_->expandRecursively(model_->indexOfNode(above),
                                     listing.whole.rows[above].tensors <= largestOpened ? 2 : 0);
            break;
        }
    }
}

void TensorBrowser::reveal(size_t node) {
    const QModelIndex index = model_->indexOfNode(node);
    for (QModelIndex above = index.parent(); above.isValid(); above = above.parent()) {
        tree_->expand(above);
    }
    tree_->selectionModel()->setCurrentIndex(index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
}

void TensorBrowser::choose(size_t weight) {
    const ListingPtr& listing = document_.listed();
    const size_t node = listing->whole.nodeOfWeight[weight];
    if (!model_->indexOfNode(node).isValid()) {
        showArrangement({listing, &listing->whole}, false, false);
        search_->clear();
    }
    reveal(node);
}

void TensorBrowser::rearrange() {
    const WeightFilter filter(search_->text().toStdString());
    const Ordering ordering =
        TensorTreeModel::orderingBy(tree_->header()->sortIndicatorSection(), tree_->header()->sortIndicatorOrder());
    arranger_.run(
        [listing = document_.listed(), survey = document_.survey(), filter, ordering](Job&) {
            return std::make_shared<const Arrangement>(arrange(listing->tree, survey, filter, ordering));
        },
        [this, isFiltered = !filter.isEmpty(), keepsPlace = sender() == &resort_](const auto& arrangement) {
            showArrangement(arrangement, isFiltered, keepsPlace);
        },
        Worker::Running::Finish);
}

void TensorBrowser::showArrangement(std::shared_ptr<const Arrangement> arrangement, bool isFiltered, bool keepsPlace) {
    const int place = keepsPlace ? tree_->verticalScrollBar()->value() : 0;
    const Arrangement::Row all = arrangement->rows[0];
    const bool isFlat = arrangement->isFlat;
    isRestoring_ = true;
    model_->setArrangement(std::move(arrangement));
    tree_->setRootIsDecorated(!isFlat);
    matches_->setText(!isFiltered ? QString()
                      : all.tensors > 0
                          ? shown(fmt::format("{}  ·  {}  ·  {}", countOf(all.tensors, "tensor"),
                                              countOf(all.parameters, "parameter"), formatBytes(all.bytes)))
                          : "No tensor matches.");
    matches_->setVisible(isFiltered);
    if (isFiltered && !isFlat) {
        expandMatches();
    } else if (!isFlat) {
        std::ranges::for_each(expanded_, [&](size_t node) { tree_->expand(model_->indexOfNode(node)); });
    }
    isRestoring_ = false;
    // The top of a ranking or of the matches is what was asked for, wherever the chosen tensor is.
    const bool showsChosen = !isFlat && !isFiltered;
    tree_->setAutoScroll(showsChosen);
    if (chosen_) {
        reveal(document_.listed()->whole.nodeOfWeight[*chosen_]);
    }
    tree_->setAutoScroll(true);
    showColumns();
    if (!showsChosen) {
        tree_->verticalScrollBar()->setValue(place);
    }
    QTimer::singleShot(0, this, &TensorBrowser::preferVisibleRows);
}

void TensorBrowser::expandMatches() {
    // Opening a hundred thousand rows would freeze the window.
    int64_t budget = 300;
    const Arrangement& arrangement = *model_->arrangement();
    for (std::vector<size_t> waiting{0}; !waiting.empty() && budget-- > 0;) {
        const std::span<const size_t> children = arrangement.childrenOf(waiting.back());
        if (waiting.back() != 0 && !children.empty()) {
            tree_->expand(model_->indexOfNode(waiting.back()));
        }
        waiting.pop_back();
        waiting.insert(waiting.end(), children.rbegin(), children.rend());
    }
}

void TensorBrowser::preferVisibleRows() {
    const ListingPtr& listing = document_.listed();
    if (listing->scan->isDone()) {
        return;
    }
    constexpr int mostRows = 80;
    std::vector<size_t> weights;
    QModelIndex index = tree_->indexAt({1, 1});
    for (int row = 0; row < mostRows && index.isValid(); ++row, index = tree_->indexBelow(index)) {
        if (const std::optional<size_t> weight = model_->weightAt(index)) {
            weights.push_back(*weight);
        }
    }
    listing->scan->prefer(std::move(weights));
}

void TensorBrowser::copy() {
    if (const QModelIndex index = tree_->currentIndex(); index.isValid()) {
        QGuiApplication::clipboard()->setText(
            QString::fromStdString(model_->fullTextAt(isWide_ ? index : index.siblingAtColumn(0))));
    }
}

std::function<std::string()> TensorBrowser::csv() const {
    return [listing = document_.listed(), arrangement = model_->arrangement(), survey = document_.survey()] {
        return arrangementCsv(*arrangement, listing->tree, survey);
    };
}

TensorPtr TensorBrowser::shownTensor() const {
    const std::optional<size_t> weight = model_->weightAt(tree_->currentIndex());
    return weight ? document_.edited()->weights[*weight].values : nullptr;
}

QString TensorBrowser::shownName() const {
    const std::optional<size_t> weight = model_->weightAt(tree_->currentIndex());
    if (!weight) {
        return {};
    }
    const Weight& opened = document_.listed()->model->weights[*weight];
    return shown(opened.name) + (isEdited(document_.edited()->weights[*weight], opened) ? "-after" : "");
}

} // namespace ws
