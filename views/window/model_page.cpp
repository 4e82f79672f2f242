#include "window/model_page.h"

#include "base/text.h"
#include "common/widgets.h"
#include "recipe/recipe_panel.h"
#include "tensor/tensor_view.h"
#include "tensors/tensor_browser.h"

#include <QSplitter>

namespace ws {
namespace {

QWidget* makeSummary(const Document& document) {
    auto* title = new ElidedLabel("title");
    auto* subtitle = new ElidedLabel("muted");
    auto* total = new Figure("Parameters", "totalParameters");
    auto* trainable = new Figure("Trainable", "trainableParameters");
    auto* tensors = new Figure("Tensors", "tensorCount");
    auto* size = new Figure("On disk", "sizeOnDisk");
    auto* warnings = new Banner("warning", "modelWarnings");
    QHBoxLayout* row = makeRow({makeColumn({title, subtitle}, 1), total, trainable, tensors, size}, 36);
    row->setStretch(0, 1);
    QFrame* summary = makeFrame("bar");
    summary->setLayout(makeColumn({row, warnings}, 8, {16, 10, 22, 10}));
    summary->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Maximum);

    QObject::connect(&document, &Document::modelOpened, summary, [=, &document] {
        const OpenedModel& opened = *document.opened();
        const Model& model = *opened.model;
        const Container& container = model.container;
        std::vector<std::string> facts{
            model.modelType, container.format + (container.isFolder ? " folder" : " file"),
            container.weightFiles.size() > 1 ? countOf(std::ssize(container.weightFiles), "shard") : ""};
        std::erase(facts, "");
        title->setText(shown(opened.title));
        title->setToolTip(shownAsTooltip(container.path.string()));
        subtitle->setText(shown(join(facts, "  ·  ")));
        total->setCaption(model.countsAreExact() ? "Parameters" : "Parameters (not exact)");
        total->setValue(shown(formatCount(opened.counts.total)));
        trainable->setCaption(opened.counts.trainableBasis == "flags" ? "Trainable" : "Trainable (assumed)");
        trainable->setValue(shown(formatCount(opened.counts.trainable)));
        tensors->setValue(shown(formatCount(std::ssize(model.weights))));
        size->setValue(shown(formatBytes(weightFileBytes(model))));
        warnings->setMessages(container.warnings);
    });
    return summary;
}

} // namespace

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
    splitter->setSizes({430, 530, 320});
    QVBoxLayout* column = makeColumn({makeSummary(document), splitter}, 0);
    column->setStretch(1, 1);
    setLayout(column);
    connect(browser_, &TensorBrowser::weightChosen, view, &TensorView::showWeight);
    connect(recipe, &RecipePanel::exportWanted, this, &ModelPage::exportWanted);
}

void ModelPage::focusSearch() {
    browser_->focusSearch();
}

} // namespace ws
