#include "experiments/experiments_page.h"

#include "base/hub/repository.h"
#include "base/staging.h"
#include "common/file_dialogs.h"
#include "common/progress_strip.h"
#include "common/splitter.h"
#include "common/table.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "edit/recipe_backup.h"
#include "plots/scatter_plot.h"
#include "study/diagram/drawing.h"
#include "study/report/report.h"

#include <QCheckBox>
#include <QLineEdit>
#include <QMessageBox>

namespace ws {
namespace {

fs::file_time_type lastChangeOf(const ExperimentStore& store) {
    std::error_code absent;
    return fs::last_write_time(store.folder(), absent);
}

std::vector<Table::Column> columnsFor(const std::shared_ptr<const ExperimentComparison>& shown) {
    const auto at = [shown](size_t item) -> const Experiment& { return shown->experiments[item]; };
    std::vector<Table::Column> columns{{"#", 40, [](size_t item) { return std::to_string(item + 1); },
                                        [](size_t item) { return static_cast<double>(item + 1); }},
                                       {"Recipe", 0, [at](size_t item) { return at(item).title(); }},
                                       {"Best",
                                        60,
                                        [shown](size_t item) { return shown->isBest[item] ? "Best" : ""; },
                                        {},
                                        {},
                                        [](size_t) { return theme::colours().success; }}};
    for (const ExperimentColumn& column : experimentColumns(shown->original())) {
        columns.push_back({column.title, 96, [at, column](size_t item) { return column.text(at(item)); },
                           [at, column](size_t item) { return column.number(at(item)); }});
    }
    columns.push_back({"Evaluated", 136, [at](size_t item) { return at(item).timeText(); }});
    return columns;
}

/// It starts with the row's number, which makes it unique.
QString pointLabelOf(size_t item, const Experiment& experiment) {
    return shown(fmt::format("{}{}{}", item + 1, experiment.name.empty() ? "" : " ", elided(experiment.name, 24)));
}

} // namespace

ExperimentsPage::ExperimentsPage(Document& document)
    : document_(document), data_(new Picker({}, "experimentData", "The data that the recipes were evaluated on")),
      plot_(new ScatterPlot("experimentPlot", "Quality against size",
                            "Green points are the best. " + shown(meaningOfBest))),
      table_(new Table("experimentTable", "The experiments")), results_(new QWidget),
      error_(new Banner("error", "experimentError")), warnings_(new Banner("warning", "experimentWarnings")),
      success_(new Banner("success", "reportWritten")), caveats_(new Banner("caution", "experimentCaveats")),
      reader_(document.workspace(), Priority::Interactive), reporter_(document.workspace(), Priority::Background) {
    table_->setMinimumHeight(60);
    QVBoxLayout* rows = makeColumn(
        {new Splitter(Qt::Vertical, "experimentRows", {{plot_, 290}, {table_, 170}}), caveats_, makeActions()}, 6);
    rows->setStretch(0, 1);
    results_->setLayout(rows);
    QVBoxLayout* column =
        makeColumn({makeHeader(), error_, warnings_, success_, makeInvitation(), results_}, 8, {18, 12, 18, 10});
    column->setStretchFactor(invitation_, 1);
    column->setStretchFactor(results_, 1);
    setLayout(column);
    adopt(nullptr);

    connect(data_, &Picker::activated, this, [this] {
        chosenId_.clear();
        showComparison();
    });
    connect(table_, &Table::itemChosen, this, [this](size_t item) {
        chosenId_ = comparison()->experiments[item].id;
        showChosen();
    });
    connect(plot_, &ScatterPlot::pointChosen, this, [this](const QString& label) {
        if (const size_t number = label.section(' ', 0, 0).toULong(); number > 0) {
            table_->selectItem(number - 1);
        }
    });
    connect(&document, &Document::modelOpened, this, [this] {
        adopt(nullptr);
        // Recognising a model reads some of its values.
        if (isVisible() || !isHubAddress(document_.opened()->model->container.path)) {
            read();
        }
    });
    connect(&reader_, &Worker::failed, error_, &Banner::setMessage);
    connect(&reporter_, &Worker::failed, error_, &Banner::setMessage);
    // A sweep, another window or the command line may add some.
    connect(&watch_, &QTimer::timeout, this, [this] {
        if (isVisible() && kept_ && !reader_.isBusy() && lastChangeOf(*kept_->store) != kept_->changed) {
            read();
        }
    });
    watch_.start(1000);
}

QLayout* ExperimentsPage::makeHeader() {
    data_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    data_->setMaximumWidth(560);
    data_->setToolTip("Only results on the same data, context and precision are compared");
    showsPrivate_ = new QCheckBox("With my paths and data");
    showsPrivate_->setObjectName("reportPrivate");
    showsPrivate_->setToolTip("Lets the report print local paths, the names of your data, and a text's first words");
    report_ = makeButton("Write report…", "writeReport", "primary");
    report_->setToolTip("One HTML file with the structure, the health checks and all experiments");
    auto* progress = new ProgressStrip(reporter_, true);
    progress->setFixedWidth(180);
    progress->hide();
    connect(report_, &QPushButton::clicked, this,
            [this] { reporter_.isBusy() ? reporter_.requestStop() : writeReport(); });
    connect(&reporter_, &Worker::busyChanged, this, [this, progress] {
        report_->setText(reporter_.isBusy() ? "Stop" : "Write report…");
        progress->setVisible(reporter_.isBusy());
    });
    QHBoxLayout* row = makeRow({data_, nullptr, progress, showsPrivate_, report_}, 12);
    row->setStretchFactor(data_, 20);
    return row;
}

QWidget* ExperimentsPage::makeInvitation() {
    QLabel* title = makeLabel("No experiments yet", "title");
    QLabel* text =
        makeParagraph("Every recipe that you evaluate on this model is kept here with its size and results, so that "
                      "you can compare them and go back to any one.");
    text->setFixedWidth(440);
    title->setAlignment(Qt::AlignCenter);
    text->setAlignment(Qt::AlignCenter);
    QPushButton* evaluate = makeButton("Go to Evaluate", "experimentEvaluate");
    connect(evaluate, &QPushButton::clicked, this, &ExperimentsPage::evaluationWanted);
    invitation_ = new QWidget;
    invitation_->setLayout(
        makeColumn({nullptr, title, makeRow({nullptr, text, nullptr}), makeRow({nullptr, evaluate, nullptr}), nullptr},
                   10, {0, 0, 0, 40}));
    return invitation_;
}

QWidget* ExperimentsPage::makeActions() {
    name_ = new QLineEdit;
    name_->setObjectName("experimentName");
    name_->setAccessibleName("The experiment's name");
    name_->setPlaceholderText("Name it");
    name_->setMaxLength(60);
    name_->setMaximumWidth(220);
    steps_ = new ElidedLabel("muted");
    QPushButton* restoreButton = makeButton("Restore", "restoreExperiment");
    QPushButton* save = makeButton("Save recipe…", "saveExperiment");
    QPushButton* exportButton = makeButton("Export…", "exportExperiment");
    QPushButton* deleteButton = makeButton("Delete", "deleteExperiment");
    restoreButton->setToolTip("Makes it the recipe. Undo brings back the one before.");
    exportButton->setToolTip("Restores it, and exports the model");
    connect(name_, &QLineEdit::editingFinished, this, [this] {
        if (name_->isModified()) {
            name_->setModified(false);
            change([id = namedId_, name = name_->text().trimmed().toStdString()](const ExperimentStore& store) {
                store.rename(id, name);
            });
        }
    });
    connect(restoreButton, &QPushButton::clicked, this, &ExperimentsPage::restore);
    connect(deleteButton, &QPushButton::clicked, this, &ExperimentsPage::remove);
    connect(save, &QPushButton::clicked, this, [this] { Q_EMIT saveWanted(chosen()->recipeFile()); });
    connect(exportButton, &QPushButton::clicked, this, [this] {
        restore();
        Q_EMIT exportWanted();
    });
    QHBoxLayout* row = makeRow({name_, steps_, restoreButton, save, exportButton, deleteButton});
    row->setStretch(0, 1);
    row->setStretch(1, 1);
    actions_ = new QWidget;
    actions_->setLayout(row);
    return actions_;
}

void ExperimentsPage::showEvent(QShowEvent* /*event*/) {
    success_->setMessage({});
    read();
}

void ExperimentsPage::read() {
    if (!document_.opened()) {
        return;
    }
    reader_.run(
        [model = document_.opened()->model](Job& job) {
            Kept kept{std::make_shared<const ExperimentStore>(model)};
            kept.changed = lastChangeOf(*kept.store);
            const ExperimentStore::Contents contents = kept.store->read(job);
            kept.comparisons = compareExperiments(contents.experiments,
                                                  contents.experiments.empty() ? "" : kept.store->weightsHash(job));
            kept.warnings = contents.warnings;
            return std::make_shared<const Kept>(std::move(kept));
        },
        [this](const auto& kept) { adopt(kept); });
}

void ExperimentsPage::adopt(std::shared_ptr<const Kept> kept) {
    const auto newestOf = [](const std::shared_ptr<const Kept>& each) {
        return each && !each->comparisons.empty() ? each->comparisons.front().experiments.back().time : 0;
    };
    // A new result is what a person has come to see, unless they are typing a name.
    if (newestOf(kept) > newestOf(kept_) && !name_->isModified()) {
        chosenId_.clear();
    }
    const QString before = chosenId_.empty() ? QString() : data_->currentText();
    kept_ = std::move(kept);
    data_->clear();
    int withChosen = -1;
    for (const ExperimentComparison& each :
         kept_ ? std::span(kept_->comparisons) : std::span<const ExperimentComparison>()) {
        withChosen = std::ranges::count(each.experiments, chosenId_, &Experiment::id) > 0 ? data_->count() : withChosen;
        data_->addItem(shown(each.description(true)));
    }
    data_->setCurrentIndex(withChosen >= 0 ? withChosen : std::max(data_->findText(before), 0));
    data_->setHidden(data_->count() == 0);
    results_->setHidden(data_->count() == 0);
    invitation_->setHidden(data_->count() > 0);
    warnings_->setMessages(kept_ ? kept_->warnings : std::vector<std::string>(), 1);
    showComparison();
}

const ExperimentComparison* ExperimentsPage::comparison() const {
    return kept_ && data_->currentIndex() >= 0 ? &kept_->comparisons[static_cast<size_t>(data_->currentIndex())]
                                               : nullptr;
}

const Experiment* ExperimentsPage::chosen() const {
    if (comparison() == nullptr) {
        return nullptr;
    }
    const std::vector<Experiment>& all = comparison()->experiments;
    const auto found = std::ranges::find(all, chosenId_, &Experiment::id);
    return found != all.end() ? &*found : &all.back();
}

void ExperimentsPage::showComparison() {
    const ExperimentComparison* now = comparison();
    if (now == nullptr) {
        table_->setItems({}, {});
        return;
    }
    const auto item = static_cast<size_t>(chosen() - now->experiments.data());
    std::vector<size_t> items(now->experiments.size());
    std::iota(items.begin(), items.end(), 0);
    table_->setItems(columnsFor({kept_, now}), items);
    table_->selectItem(item);
    showChosen();
}

void ExperimentsPage::showChosen() {
    const ExperimentComparison& now = *comparison();
    const Experiment& experiment = *chosen();
    if (namedId_ != experiment.id || !name_->isModified()) {
        namedId_ = experiment.id;
        name_->setText(QString::fromStdString(experiment.name));
    }
    steps_->setText(shown(join(experiment.recipe.summaries(), "; ")));
    caveats_->setMessages(experiment.warnings, 2);
    const MainFigure figure = rankingFigureOf(now.original());
    const auto megabytes = [](int64_t bytes) { return static_cast<double>(std::max<int64_t>(bytes, 1)) / 1e6; };
    constexpr size_t green = 2;
    std::vector<ScatterPlot::Point> points{{"Original", shown("The original: " + formatBytes(now.originalBytes())),
                                            megabytes(now.originalBytes()), figure.original, 1}};
    for (size_t item = 0; item < now.experiments.size(); ++item) {
        const Experiment& each = now.experiments[item];
        points.push_back({pointLabelOf(item, each),
                          shown(fmt::format("{}: {}, {}", each.title(), formatBytes(each.bytes),
                                            describeDamage(each.edited, each.original))),
                          megabytes(each.bytes), figure.of(each.edited), now.isBest[item] ? green : 0,
                          !now.isBest[item], &each == &experiment});
    }
    std::erase_if(points, [](const ScatterPlot::Point& point) { return !std::isfinite(point.y); });
    plot_->setLabels("Size, MB", figure.name);
    plot_->setBaseline(figure.original, shown("Original: " + figure.format(figure.original)), true);
    plot_->setPoints(std::move(points));
}

void ExperimentsPage::restore() {
    document_.setRecipe(chosen()->recipe, "Restore an experiment");
    Q_EMIT recipeWanted();
}

void ExperimentsPage::remove() {
    const Experiment experiment = *chosen();
    QMessageBox question(
        QMessageBox::NoIcon, "Delete the experiment",
        shown(fmt::format("Delete “{}” and its results? This cannot be undone.", elided(experiment.title(), 80))),
        QMessageBox::Discard | QMessageBox::Cancel, this);
    question.setTextFormat(Qt::PlainText);
    question.button(QMessageBox::Discard)->setText("Delete");
    question.setDefaultButton(QMessageBox::Cancel);
    if (question.exec() == QMessageBox::Discard) {
        change([id = experiment.id](const ExperimentStore& store) { store.remove(id); });
    }
}

void ExperimentsPage::change(std::function<void(const ExperimentStore&)> work) {
    if (!kept_) {
        return;
    }
    // Each has a worker of its own, since a newer request must not replace it.
    auto* worker = new Worker(document_.workspace(), Priority::Interactive);
    worker->setParent(this);
    ++changes_;
    const auto end = [this, worker](const QString& failure) {
        error_->setMessage(failure);
        worker->deleteLater();
        --changes_;
        read();
    };
    connect(worker, &Worker::failed, this, end);
    worker->run(
        [work = std::move(work), store = kept_->store](Job&) {
            work(*store);
            return QString();
        },
        end);
}

void ExperimentsPage::writeReport() {
    if (reporter_.isBusy() || !document_.opened()) {
        return;
    }
    const QString path = askWhereToSave(this, "Write the report", "report.html", {"HTML page (*.html)"});
    if (path.isEmpty()) {
        return;
    }
    error_->setMessage({});
    success_->setMessage({});
    const Recipe current{document_.recipe().steps, document_.plan() ? document_.target() : Target::Source,
                         document_.recipe().keepsMasks};
    reporter_.run(
        [model = document_.opened()->model, showsPrivate = showsPrivate_->isChecked(), current,
         addsCurrent = document_.plan() && !current.summaries().empty(), guard = document_.outputGuard(),
         file = path.toStdString()](Job& job) {
            guard(file);
            const ExperimentStore store(model);
            const std::vector<Experiment> experiments = store.read(job).experiments;
            ReportContents contents{
                .model = model,
                .comparisons = compareExperiments(experiments, experiments.empty() ? "" : store.weightsHash(job)),
                .showsPrivate = showsPrivate};
            const auto isCurrent = [&](const Experiment& each) {
                return each.recipe.steps == withWholePaths(current).steps;
            };
            if (addsCurrent && std::ranges::none_of(experiments, isCurrent)) {
                contents.recipes.push_back({"The current recipe", current, "it has not been run yet."});
            }
            writeTextFile(file, reportHtml(job, contents), true); // The dialog has confirmed replacing it.
            return file;
        },
        [this](const std::string& file) { success_->setMessage(shown("Wrote " + file)); });
}

} // namespace ws
