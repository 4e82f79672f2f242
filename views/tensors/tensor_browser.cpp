#include "tensors/tensor_browser.h"

#include "common/widgets.h"

#include <QHeaderView>
#include <QLineEdit>
#include <QSortFilterProxyModel>
#include <QTreeView>

namespace ws {

TensorBrowser::TensorBrowser(Document& document)
    : model_(new TensorTreeModel), filtered_(new QSortFilterProxyModel(this)), search_(new QLineEdit),
      tree_(new QTreeView), noMatch_(makeLabel("No tensor matches.", "muted")) {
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
    header.resizeSection(TensorTreeModel::TypeColumn, 44);
    header.resizeSection(TensorTreeModel::ParametersColumn, 68);
    setLayout(makeColumn({search_, noMatch_, tree_}, 6, {10, 10, 10, 0}));
    noMatch_->hide();

    connect(search_, &QLineEdit::textChanged, this, &TensorBrowser::filter);
    connect(tree_->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] {
        const QModelIndexList rows = tree_->selectionModel()->selectedRows();
        if (const QVariant weight = rows.value(0).data(TensorTreeModel::weightIndexRole); weight.isValid()) {
            Q_EMIT weightChosen(weight.toULongLong());
        }
    });
    connect(&document, &Document::modelOpened, this, [this, &document] { showModel(document.opened()); });
    connect(&document, &Document::planChanged, this, [this, &document] { model_->setEdited(document.edited()); });
}

void TensorBrowser::focusSearch() {
    search_->setFocus();
    search_->selectAll();
}

void TensorBrowser::showModel(const std::shared_ptr<const OpenedModel>& opened) {
    tree_->selectionModel()->reset();
    model_->setModel(opened);
    search_->clear();
    const auto& weights = opened->model->weights;
    const auto linear = std::ranges::find(weights, Role::Linear, &Weight::role);
    const QModelIndex first = filtered_->mapFromSource(
        model_->indexOfWeight(linear == weights.end() ? 0 : static_cast<size_t>(linear - weights.begin())));
    for (QModelIndex above = first.parent(); above.isValid(); above = above.parent()) {
        tree_->expand(above);
    }
    // The whole of the first layer is opened, since it shows what every layer holds.
    tree_->expandRecursively(first.parent().parent().isValid() ? first.parent().parent() : first);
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
