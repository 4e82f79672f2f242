#include "tensors/tensor_browser.h"

#include "common/widgets.h"

#include <QCheckBox>
#include <QHeaderView>
#include <QKeyEvent>
#include <QLineEdit>
#include <QSortFilterProxyModel>
#include <QTreeView>

namespace ws {

TensorBrowser::TensorBrowser(Document& document)
    : document_(document), model_(new TensorTreeModel(document)), filtered_(new QSortFilterProxyModel(this)),
      search_(new QLineEdit), tree_(new QTreeView), noMatch_(makeLabel("No tensor matches.", "muted")),
      asStored_(new QCheckBox("As stored")) {
    setProperty("kind", "panel");
    model_->setParent(this);
    filtered_->setSourceModel(model_);
    filtered_->setFilterRole(TensorTreeModel::fullNameRole);
    filtered_->setFilterCaseSensitivity(Qt::CaseInsensitive);
    filtered_->setRecursiveFilteringEnabled(true);
    filtered_->setDynamicSortFilter(false);

    search_->setObjectName("tensorSearch");
    search_->setAccessibleName("Search tensors");
    search_->setPlaceholderText("Search tensors, such as mlp*weight");
    search_->setClearButtonEnabled(true);
    tree_->setObjectName("tensorTree");
    tree_->setAccessibleName("Tensors");
    tree_->setModel(filtered_);
    tree_->setUniformRowHeights(true);
    tree_->setIndentation(12);
    tree_->setTextElideMode(Qt::ElideRight);
    QHeaderView& header = *tree_->header();
    header.setStretchLastSection(false);
    header.setSectionResizeMode(TensorTreeModel::NameColumn, QHeaderView::Stretch);
    header.resizeSection(TensorTreeModel::ShapeColumn, 92);
    header.resizeSection(TensorTreeModel::TypeColumn, 54);
    header.resizeSection(TensorTreeModel::ParametersColumn, 68);
    header.resizeSection(TensorTreeModel::TrainsColumn, 44);
    asStored_->setObjectName("asStored");
    asStored_->setToolTip("List the codes, scales and other tensors that the file holds");
    setLayout(makeColumn({makeRow({search_, asStored_}), noMatch_, tree_}, 6, {10, 10, 10, 0}));
    noMatch_->hide();

    connect(search_, &QLineEdit::textChanged, this, &TensorBrowser::filter);
    connect(tree_->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] {
        const QModelIndexList rows = tree_->selectionModel()->selectedRows();
        if (const QVariant weight = rows.value(0).data(TensorTreeModel::weightIndexRole); weight.isValid()) {
            chosenName_ = document_.listed()->model->weights[weight.toULongLong()].name;
            Q_EMIT weightChosen(weight.toULongLong());
        }
    });
    connect(asStored_, &QCheckBox::clicked, &document, &Document::setShowsStored);
    connect(&document, &Document::listingChanged, this, &TensorBrowser::showListing);
    tree_->installEventFilter(this);
}

bool TensorBrowser::eventFilter(QObject* /*tree*/, QEvent* event) {
    // The view's own space bar reaches a check box only from that column.
    if (event->type() != QEvent::KeyPress || static_cast<QKeyEvent*>(event)->key() != Qt::Key_Space) {
        return false;
    }
    const QModelIndex box = tree_->currentIndex().siblingAtColumn(TensorTreeModel::TrainsColumn);
    filtered_->setData(box, box.data(Qt::CheckStateRole) == Qt::Checked ? Qt::Unchecked : Qt::Checked,
                       Qt::CheckStateRole);
    return true;
}

void TensorBrowser::focusSearch() {
    search_->setFocus();
    search_->selectAll();
}

void TensorBrowser::showListing() {
    const Listing& listing = *document_.listed();
    asStored_->setVisible(document_.hasStoredView());
    asStored_->setChecked(listing.isStored);
    tree_->setColumnHidden(TensorTreeModel::TrainsColumn, listing.isStored);
    search_->clear();
    const auto& weights = listing.model->weights;
    auto chosen = std::ranges::find(weights, chosenName_, &Weight::name);
    if (const std::string module = moduleOf(chosenName_) + "."; chosen == weights.end()) {
        chosen = std::ranges::find_if(weights, [&](const Weight& weight) { return weight.name.starts_with(module); });
    }
    chosen = chosen != weights.end() ? chosen : std::ranges::find(weights, Role::Linear, &Weight::role);
    const QModelIndex first = filtered_->mapFromSource(
        model_->indexOfWeight(chosen == weights.end() ? 0 : static_cast<size_t>(chosen - weights.begin())));
    // The whole of its layer is opened, since that shows what every layer holds.
    QModelIndex layer;
    for (QModelIndex above = first.parent(); above.isValid(); above = above.parent()) {
        tree_->expand(above);
        layer = !layer.isValid() && isInNumberedBlock(above.data().toString().toStdString()) ? above : layer;
    }
    if (layer.isValid()) {
        tree_->expandRecursively(layer, 2);
    }
    tree_->setCurrentIndex(first);
}

void TensorBrowser::filter(const QString& text) {
    const QModelIndex current = filtered_->mapToSource(tree_->currentIndex());
    // Without this, the view would select a neighbour of a tensor that the filter hides.
    tree_->selectionModel()->clear();
    filtered_->setFilterRegularExpression(QRegularExpression::escape(text.trimmed()).replace("\\*", ".*"));
    if (!text.isEmpty()) {
        tree_->expandAll();
    }
    tree_->setCurrentIndex(filtered_->mapFromSource(current));
    noMatch_->setVisible(!text.isEmpty() && filtered_->rowCount() == 0);
}

} // namespace ws
