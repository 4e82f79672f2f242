#include "compare/compare_page.h"

#include "common/file_dialogs.h"
#include "common/progress_strip.h"
#include "common/widgets.h"
#include "compare/changes_pane.h"
#include "compare/run_pane.h"
#include "formats/stores/stores.h"
#include "tensor/tensor_view.h"

#include <QDragEnterEvent>
#include <QLineEdit>
#include <QStackedLayout>

namespace ws {

ComparePage::ComparePage(Document& document)
    : document_(document), worker_(document.workspace(), Priority::Background),
      finder_(document.workspace(), Priority::Interactive),
      path_(makeModelPathBox("comparePath", "Model to compare with", "A path or org/name to compare with")),
      direction_(new ElidedLabel("muted")), swap_(makeButton("Swap", "swapSides", "quiet")),
      run_(makeButton({}, "followRun")), base_(makeButton("Against its base", "compareBase")),
      stop_(makeButton("Stop", "stopCompare")), error_(new Banner("error", "compareError")),
      panes_(new QStackedLayout) {
    setAcceptDrops(true);
    QVBoxLayout* column = makeColumn({makeBar(), error_, panes_}, 0);
    column->setStretch(2, 1);
    setLayout(column);
    panes_->addWidget(makeEmptyState());
    connect(&worker_, &Worker::failed, this, &ComparePage::begin);
    connect(&worker_, &Worker::failed, error_, &Banner::setMessage);
    connect(&worker_, &Worker::busyChanged, this, [this] { stop_->setVisible(worker_.isBusy()); });
    connect(&document, &Document::listingChanged, this, [this] {
        if (isVisible()) {
            startOver();
        }
    });
}

QWidget* ComparePage::makeBar() {
    QPushButton* folder = makeButton("Folder…", "compareFolder");
    QPushButton* file = makeButton("File…", "compareFile");
    auto* progress = new ProgressStrip(worker_, true);
    progress->setFixedWidth(160);
    direction_->setObjectName("compareDirection");
    path_->setMinimumWidth(160);
    path_->setMaximumWidth(280);
    QHBoxLayout* row =
        makeRow({path_, folder, file, base_, run_, swap_, direction_, progress, stop_}, 6, {14, 7, 14, 7});
    row->setStretchFactor(path_, 2);
    row->setStretchFactor(direction_, 1);
    QFrame* bar = makeFrame("bar");
    bar->setLayout(row);
    connect(path_, &QLineEdit::returnPressed, this, [this] { compareWith(withHomeExpanded(path_->text().trimmed())); });
    connect(folder, &QPushButton::clicked, this,
            [this] { compareWith(askForModelFolder(this, "Compare with a model folder")); });
    connect(file, &QPushButton::clicked, this,
            [this] { compareWith(askForModelFile(this, "Compare with a checkpoint")); });
    connect(base_, &QPushButton::clicked, this, [this] {
        compareWith(QString::fromStdString(document_.base() ? document_.base()->container.path.string()
                                                            : document_.opened()->model->namedBase));
    });
    connect(swap_, &QPushButton::clicked, this, [this] { compare(QString(paths_[1]), QString(paths_[0])); });
    connect(run_, &QPushButton::clicked, this, &ComparePage::followRun);
    connect(stop_, &QPushButton::clicked, &worker_, &Worker::abandon);
    return bar;
}

QWidget* ComparePage::makeEmptyState() {
    QLabel* title = makeLabel("Compare this model with another", "title");
    QLabel* text =
        makeParagraph("Did a fine-tune change anything? What did a quantization cost? Choose a checkpoint of any "
                      "format above, or drop one here. An adapter is compared with its base, and a run's "
                      "checkpoint folders can be followed over their steps.");
    text->setFixedWidth(480);
    title->setAlignment(Qt::AlignCenter);
    text->setAlignment(Qt::AlignCenter);
    auto* invitation = new QWidget;
    invitation->setLayout(makeColumn({nullptr, title, makeRow({nullptr, text, nullptr}), nullptr}, 8, {0, 0, 0, 60}));
    return invitation;
}

void ComparePage::showEvent(QShowEvent* /*event*/) {
    startOver();
}

void ComparePage::startOver() {
    if (std::exchange(shownFor_, document_.counted()) == shownFor_) {
        return;
    }
    const bool wasComparing = changes_ != nullptr && panes_->currentWidget() == changes_;
    begin();
    worker_.abandon();
    run_->hide();
    const Model& model = *document_.opened()->model;
    base_->setVisible(model.isAdapter && !model.holdsItsBase && (document_.base() || !model.namedBase.empty()));
    finder_.run([path = model.container.path](Job&) { return findRunSteps(path); },
                [this](const std::vector<RunStep>& steps) {
                    steps_ = steps;
                    run_->setText(QString("Over %1 checkpoints").arg(steps.size()));
                    run_->setVisible(steps.size() > 1);
                });
    if (document_.base()) {
        base_->click();
    } else if (wasComparing) {
        compare(QString(paths_[0]), QString(paths_[1]));
    }
}

void ComparePage::begin() {
    error_->setMessage({});
    direction_->clear();
    swap_->hide();
    panes_->setCurrentIndex(0);
}

void ComparePage::focusPath() {
    path_->setFocus();
}

void ComparePage::compareWith(const QString& path) {
    if (!path.isEmpty()) {
        path_->setText(path);
        compare({}, path);
    }
}

void ComparePage::compare(const QString& before, const QString& after) {
    // The last comparison stays in sight until this one has a result, so that stopping loses nothing.
    error_->setMessage({});
    const std::array paths{before, after};
    document_.addInput(before.toStdString());
    document_.addInput(after.toStdString());
    worker_.run(
        [own = document_.opened()->model, paths](Job& job) {
            const auto modelAt = [&](const QString& path) {
                return path.isEmpty() ? own : openModel(job, modelOrLastStep(path.toStdString()));
            };
            const std::array models{modelAt(paths[0]), modelAt(paths[1])};
            Comparison comparison = compareModels(job, models[0], models[1]);
            for (const ModelPtr& model : models) {
                const Container& other = model == own ? Container() : model->container;
                comparison.notes.insert(comparison.notes.end(), other.warnings.begin(), other.warnings.end());
            }
            const bool isTurned = comparison.appliesAdapter && models[0]->isAdapter;
            return std::pair(std::make_shared<const Comparison>(std::move(comparison)),
                             fmt::format("{}  →  {}", modelTitle(models[isTurned ? 1 : 0]->container.path),
                                         modelTitle(models[isTurned ? 0 : 1]->container.path)));
        },
        [this, paths](const auto& result) {
            paths_ = paths;
            if (changes_ == nullptr) {
                panes_->addWidget(changes_ = new ChangesPane(document_.workspace()));
            }
            direction_->setText(shown(result.second));
            swap_->setVisible(!result.first->appliesAdapter);
            panes_->setCurrentWidget(changes_);
            changes_->setComparison(result.first);
        });
}

void ComparePage::followRun() {
    error_->setMessage({});
    worker_.run([steps = steps_](Job& job) { return std::make_shared<const RunHistory>(historyOf(job, steps)); },
                [this](const auto& history) {
                    begin();
                    if (history_ == nullptr) {
                        panes_->addWidget(history_ = new RunPane);
                        connect(history_, &RunPane::stepChosen, this, &ComparePage::compare);
                    }
                    panes_->setCurrentWidget(history_);
                    history_->setHistory(history);
                });
}

bool ComparePage::isSettled() const {
    return !worker_.isBusy() && !finder_.isBusy() && (changes_ == nullptr || changes_->view().isSettled());
}

void ComparePage::dragEnterEvent(QDragEnterEvent* event) {
    event->setAccepted(droppedPaths(*event->mimeData()).size() == 1);
}

void ComparePage::dropEvent(QDropEvent* event) {
    event->setDropAction(Qt::CopyAction);
    event->accept();
    compareWith(droppedPaths(*event->mimeData()).value(0));
}

} // namespace ws
