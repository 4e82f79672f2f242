#include "window/model_page.h"

#include "common/settings.h"
#include "common/splitter.h"
#include "common/widgets.h"
#include "compare/compare_page.h"
#include "evaluate/evaluate_page.h"
#include "experiments/experiments_page.h"
#include "export/export_dialog.h"
#include "health/health_badge.h"
#include "health/health_page.h"
#include "metadata/metadata_page.h"
#include "overview/overview_page.h"
#include "plan/plan_page.h"
#include "prune/prune_page.h"
#include "quantize/quantize_page.h"
#include "recipe/recipe_panel.h"
#include "structure/structure_page.h"
#include "tensor/tensor_page.h"
#include "tensors/tensor_browser.h"
#include "window/saver.h"
#include "window/status_line.h"
#include "window/summary_bar.h"

#include <QAbstractItemView>
#include <QButtonGroup>
#include <QContextMenuEvent>
#include <QMenu>
#include <QScrollArea>
#include <QStackedWidget>

namespace ws {

ModelPage::ModelPage(Workspace& workspace, const QString& path)
    : document_(workspace), saver_(new Saver(document_, this)) {
    // The model opens on its own thread while the widgets are made.
    document_.open(path);
    QLabel* opening = makeLabel("Opening…", "muted");
    opening->setAlignment(Qt::AlignCenter);
    content_ = makeContent();
    content_->hide();
    setLayout(makeColumn({opening, content_}, 0));
    connectPages();
    connect(&document_, &Document::modelOpened, opening, [this, opening] {
        opening->hide();
        content_->show();
    });
    showPage(Page::Structure);
}

ModelPage::~ModelPage() {
    // They refer to the document, which as a member would be destroyed before them.
    delete content_;
    delete saver_;
}

QWidget* ModelPage::makeContent() {
    auto* summary = new SummaryBar(document_);
    QWidget* pageBar = makePageBar();
    // The view comes first: it must forget the old model before the browser chooses a weight of the new one.
    tensor_ = new TensorPage(document_);
    browser_ = new TensorBrowser(document_);
    pages_ = new QStackedWidget;
    pages_->addWidget(structure_ = new StructurePage(document_));
    pages_->addWidget(overview_ = new OverviewPage(document_));
    pages_->addWidget(tensor_);
    auto* recipe = new RecipePanel(document_);
    auto* columns =
        new Splitter(Qt::Horizontal, "modelColumns", {{browser_, 330, false}, {pages_, 600}, {recipe, 320, false}});
    recipe->setMaximumWidth(360);
    recipe->setVisible(recipeToggle_->isChecked());
    connect(recipeToggle_, &QPushButton::toggled, recipe, &QWidget::setVisible);
    connect(recipe, &RecipePanel::exportWanted, this, &ModelPage::showExport);
    error_ = new Banner("error", "modelError");
    doubt_ = new Banner("warning", "recipeDoubt");
    status_ = new StatusLine(document_);
    // What a page needs depends on the model. If that is more than there is, it scrolls, and the window keeps its size.
    auto* area = new QScrollArea;
    area->setObjectName("pageArea");
    area->setWidget(columns);
    area->setWidgetResizable(true);
    area->setFrameShape(QFrame::NoFrame);
    area->setFocusPolicy(Qt::NoFocus);
    QVBoxLayout* column = makeColumn({summary, pageBar, error_, doubt_, area, status_}, 0);
    column->setStretchFactor(area, 1);
    auto* content = new QWidget;
    content->setLayout(column);
    return content;
}

QWidget* ModelPage::makePageBar() {
    QHBoxLayout* row = makeRow({}, 2, {6, 0, 14, 1});
    auto* group = new QButtonGroup(this);
    for (size_t page = 0; page < pageNames.size(); ++page) {
        QPushButton* button = pageButtons_[page] = makeButton(pageNames[page], "", "page");
        button->setObjectName(QString("page") + pageNames[page]);
        button->setCheckable(true);
        group->addButton(button);
        row->addWidget(button);
        connect(button, &QPushButton::clicked, this, [this, page] { showPage(static_cast<Page>(page)); });
    }
    recipeToggle_ = makeButton("Recipe", "recipeToggle", "toggle");
    recipeToggle_->setToolTip("Try pruning, padding and quantization, and export the result");
    recipeToggle_->setCheckable(true);
    recipeToggle_->setChecked(settings::layout("showsRecipe").toBool());
    connect(recipeToggle_, &QPushButton::clicked, this,
            [](bool isShown) { settings::setLayout("showsRecipe", isShown); });
    row->addStretch(1);
    row->addWidget(badge_ = new HealthBadge(document_), 0, Qt::AlignVCenter);
    connect(badge_, &QPushButton::clicked, this, [this] { showPage(Page::Health); });
    row->addWidget(recipeToggle_);
    QFrame* bar = makeFrame("bar");
    bar->setLayout(row);
    return bar;
}

void ModelPage::connectPages() {
    connect(browser_, &TensorBrowser::weightChosen, tensor_, &TensorPage::showWeight);
    connect(browser_, &TensorBrowser::weightOpened, this, [this] { showPage(Page::Tensor); });
    connect(structure_, &StructurePage::weightChosen, this, [this](size_t weight) {
        document_.setShowsStored(false);
        showWeight(weight);
    });
    connect(structure_, &StructurePage::recipeWanted, this, [this] { setRecipeShown(true); });
    connect(structure_, &StructurePage::saveWanted, saver_, &Saver::saveDiagram);
    connect(overview_, &OverviewPage::weightChosen, this, &ModelPage::showWeight);
    connect(saver_, &Saver::started, status_, &StatusLine::setText);
    connect(saver_, &Saver::failed, status_, [this] { status_->setText({}); });
    connect(saver_, &Saver::saved, status_, &StatusLine::setText);
    connect(saver_, &Saver::saved, error_, [this] { error_->setMessage({}); });
    connect(saver_, &Saver::failed, error_, &Banner::setMessage);
    connect(&document_, &Document::failed, error_, &Banner::setMessage);
    connect(&document_, &Document::recipeChanged, error_, [this] {
        const size_t steps = document_.recipe().steps.size();
        recipeToggle_->setText(steps > 0 ? QString("Recipe (%1)").arg(steps) : "Recipe");
        error_->setMessage({});
        doubt_->setMessage({});
    });
    connect(&document_, &Document::recipeMayNotFit, doubt_,
            [this](const std::string& doubt) { doubt_->setMessage(shown(doubt)); });
}

void ModelPage::makeLatePage(Page page) {
    if (page == Page::Health && health_ == nullptr) {
        pages_->addWidget(health_ = new HealthPage(document_));
        connect(health_, &HealthPage::placeChosen, this, &ModelPage::showPlace);
        connect(health_, &HealthPage::verdictChanged, badge_, &HealthBadge::setVerdict);
        connect(health_, &HealthPage::configWanted, this, [this] { showPage(Page::Metadata); });
    } else if (page == Page::Compare && compare_ == nullptr) {
        pages_->addWidget(compare_ = new ComparePage(document_));
    } else if (page == Page::Metadata && metadata_ == nullptr) {
        pages_->addWidget(metadata_ = new MetadataPage(document_));
        connect(metadata_, &MetadataPage::placeChosen, this, &ModelPage::showPlace);
    } else if (page == Page::Prune && prune_ == nullptr) {
        pages_->addWidget(prune_ = new PrunePage(document_));
        connect(prune_, &PrunePage::recipeWanted, this, [this] { setRecipeShown(true); });
    } else if (page == Page::Quantize && quantize_ == nullptr) {
        pages_->addWidget(quantize_ = new QuantizePage(document_));
        connect(quantize_, &QuantizePage::recipeWanted, this, [this] { setRecipeShown(true); });
    } else if (page == Page::Plan && plan_ == nullptr) {
        pages_->addWidget(plan_ = new PlanPage(document_));
    } else if (page == Page::Evaluate && evaluate_ == nullptr) {
        pages_->addWidget(evaluate_ = new EvaluatePage(document_));
        connect(evaluate_, &EvaluatePage::recipeWanted, this, [this] { setRecipeShown(true); });
    } else if (page == Page::Experiments && experiments_ == nullptr) {
        pages_->addWidget(experiments_ = new ExperimentsPage(document_));
        connect(experiments_, &ExperimentsPage::recipeWanted, this, [this] { setRecipeShown(true); });
        connect(experiments_, &ExperimentsPage::exportWanted, this, &ModelPage::showExport);
        connect(experiments_, &ExperimentsPage::evaluationWanted, this, [this] { showPage(Page::Evaluate); });
        connect(experiments_, &ExperimentsPage::saveWanted, saver_, &Saver::saveRecipe);
    }
}

void ModelPage::showPage(Page page) {
    makeLatePage(page);
    const QWidget* focused = focusWidget();
    page_ = page;
    pageButtons_[static_cast<size_t>(page)]->setChecked(true);
    status_->setText({});
    error_->setMessage({});
    if (page != Page::Tensors) {
        pages_->setCurrentWidget(pageWidget());
        // A page that is out of sight must not set the window's least size.
        for (int index = 0; index < pages_->count(); ++index) {
            const auto policy = index == pages_->currentIndex() ? QSizePolicy::Expanding : QSizePolicy::Ignored;
            pages_->widget(index)->setSizePolicy(policy, policy);
        }
    }
    pages_->setVisible(page != Page::Tensors);
    browser_->setVisible(page <= Page::Tensor);
    browser_->setWide(page == Page::Tensors);
    if (focused != focusWidget()) {
        focusPage();
    }
}

void ModelPage::focusPage() {
    // Qt would hand the focus of a hidden widget to whichever button comes next.
    QWidget* main = offerWithin<QAbstractItemView>(*pageWidget());
    main = main != nullptr ? main : offerWithin<Plot>(*pageWidget());
    (main != nullptr ? main : pageWidget())->setFocus();
}

QWidget* ModelPage::pageWidget() const {
    const std::array<QWidget*, pageNames.size()> widgets{structure_, overview_, browser_,  tensor_,
                                                         health_,    compare_,  metadata_, prune_,
                                                         quantize_,  plan_,     evaluate_, experiments_};
    return widgets[static_cast<size_t>(page_)];
}

bool ModelPage::isSettled() const {
    const auto isIdle = [](const auto*... parts) { return ((parts == nullptr || parts->isSettled()) && ...); };
    return isIdle(&document_, browser_, overview_, tensor_, health_, compare_, metadata_, prune_, quantize_, plan_,
                  evaluate_, structure_, experiments_, findChild<RecipePanel*>());
}

void ModelPage::showWeight(size_t weight) {
    browser_->choose(weight);
    showPage(Page::Tensor);
}

void ModelPage::showPlace(size_t countedWeight, const Shape& index) {
    document_.setShowsStored(false);
    showWeight(countedWeight);
    // The page has its size only once the layout has run.
    QTimer::singleShot(0, tensor_, [this, index] { tensor_->goToOpenedEntry(index); });
}

void ModelPage::focusSearch() {
    if (page_ == Page::Metadata) {
        metadata_->focusSearch();
        return;
    }
    showPage(page_ <= Page::Tensor ? page_ : Page::Tensors);
    browser_->focusSearch();
}

void ModelPage::focusGoTo() {
    auto* view = offerWithin<TensorView>(*this);
    if (view == nullptr) {
        showPage(Page::Tensor);
    }
    (view != nullptr ? view : tensor_)->focusGoTo();
}

void ModelPage::focusCompare() {
    showPage(Page::Compare);
    compare_->focusPath();
}

void ModelPage::evaluate() {
    showPage(Page::Evaluate);
    evaluate_->startOrStop();
}

void ModelPage::setRecipeShown(bool isShown) {
    recipeToggle_->setChecked(isShown);
}

void ModelPage::toggleRecipe() {
    recipeToggle_->click();
}

void ModelPage::showExport() {
    // A text box commits its text when it loses the focus, which must happen before the export.
    if (QWidget* typing = focusWidget()) {
        typing->clearFocus();
    }
    (new ExportDialog(document_, this))->open();
}

void ModelPage::writeReport() {
    showPage(Page::Experiments);
    experiments_->writeReport();
}

bool ModelPage::event(QEvent* event) {
    if (event->type() == QEvent::StatusTip && status_ != nullptr) {
        status_->setText(static_cast<QStatusTipEvent*>(event)->tip());
        return true;
    }
    return QWidget::event(event);
}

void ModelPage::contextMenuEvent(QContextMenuEvent* event) {
    QWidget* under = event->reason() == QContextMenuEvent::Keyboard ? focusWidget() : childAt(event->pos());
    QMenu menu(this);
    if (auto* text = offerAround<OffersText>(under)) {
        menu.addAction("Copy", [text] { text->copy(); });
    }
    if (auto* plot = offerAround<Plot>(under)) {
        menu.addAction("Save plot as PNG or PDF…", [this, plot] { saver_->savePlot(*plot); });
    }
    if (auto* table = offerAround<OffersTable>(under)) {
        menu.addAction("Save table as CSV…", [this, table] { saver_->saveTable(*table); });
    }
    if (auto* tensor = offerAround<OffersTensor>(under); tensor != nullptr && tensor->shownTensor()) {
        menu.addAction("Save tensor as .npy…", [this, tensor] { saver_->saveTensor(*tensor); });
    }
    if (!menu.isEmpty()) {
        menu.exec(event->globalPos());
    }
}

} // namespace ws
