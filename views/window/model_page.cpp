#include "window/model_page.h"

#include "common/widgets.h"
#include "recipe/recipe_panel.h"
#include "tensor/tensor_view.h"
#include "tensors/tensor_browser.h"
#include "window/summary_bar.h"

#include <QSplitter>

namespace ws {

ModelPage::ModelPage(Document& document) {
    // The view comes first: it must forget the old model before the browser chooses a weight of the new one.
    auto* view = new TensorView(document);
    browser_ = new TensorBrowser(document);
    auto* recipe = new RecipePanel(document);
    auto* splitter = new QSplitter;
    splitter->setHandleWidth(1);
    splitter->setChildrenCollapsible(false);
    splitter->addWidget(browser_);
    splitter->addWidget(view);
    splitter->addWidget(recipe);
    splitter->setStretchFactor(1, 1);
    splitter->setSizes({480, 500, 320});
    QVBoxLayout* column = makeColumn({new SummaryBar(document), splitter}, 0);
    column->setStretch(1, 1);
    setLayout(column);
    connect(browser_, &TensorBrowser::weightChosen, view, &TensorView::showWeight);
    connect(recipe, &RecipePanel::exportWanted, this, &ModelPage::exportWanted);
}

void ModelPage::focusSearch() {
    browser_->focusSearch();
}

} // namespace ws
