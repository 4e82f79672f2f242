#include "prune/prune_page.h"

#include "base/text.h"
#include "common/progress_strip.h"
#include "common/widgets.h"
#include "compute/loader.h"
#include "export/change_report.h"
#include "model/counts.h"
#include "plots/ranking_plot.h"
#include "recipe/amount_row.h"
#include "study/operations.h"

#include <QBoxLayout>
#include <QPushButton>

namespace ws {
namespace {

QString withShare(const std::string& text, int64_t now, int64_t before) {
    return shown(now == before ? text : fmt::format("{} ({})", text, formatPercent(now, before)));
}

} // namespace

PrunePage::PrunePage(Document& document)
    : document_(document), ranker_(document.workspace(), Priority::Background),
      counter_(document.workspace(), Priority::Interactive), measurer_(document.workspace(), Priority::Background),
      method_(new Picker({}, "pruneUnits", "What to remove")), amount_(new AmountRow("units", "How much to remove")),
      start_(makeButton({}, "rankUnits", "primary")), parameters_(new Figure("Parameters", "prunedParameters")),
      size_(new Figure("Size", "prunedSize")), operations_(new Figure("Operations", "prunedOperations")),
      estimate_(new Figure("Estimated damage", "prunedEstimate")), measured_(makeParagraph()),
      warning_(new Banner("warning", "pruneWarning")), error_(new Banner("error", "pruneError")),
      plot_(new RankingPlot) {
    measured_->setObjectName("prunedDamage");
    estimate_->setToolTip("The share of a block's output that the units which stay cannot make up for, on average");
    method_->setMinimumWidth(170);
    QHBoxLayout* controls = makeRow({method_, amount_, start_}, 12);
    controls->setStretch(1, 1);
    QVBoxLayout* column =
        makeColumn({controls, makeRow({parameters_, size_, operations_, estimate_, nullptr}, 28), measured_, warning_,
                    error_, plot_, makeRow({new ProgressStrip(ranker_, true), new ProgressStrip(measurer_, true)})},
                   8, {14, 12, 14, 6});
    column->setStretchFactor(plot_, 1);
    setLayout(column);
    connect(method_, &Picker::activated, this, [this] {
        changeStep(
            [&](NarrowStep& step) { step.setMethod(static_cast<NarrowStep::Method>(method_->currentData().toInt())); });
    });
    connect(amount_, &AmountRow::changed, this, [this](const Amount& amount, quint64 gesture) {
        changeStep([&](NarrowStep& step) { step.amount = amount; }, gesture);
    });
    connect(start_, &QPushButton::clicked, this, &PrunePage::startOrStop);
    connect(plot_, &RankingPlot::unitChosen, this, &PrunePage::chooseByHand);
    connect(&document, &Document::methodsChanged, this, &PrunePage::offerMethods);
    connect(&document, &Document::recipeChanged, this, &PrunePage::rank);
    connect(&document, &Document::planChanged, this, &PrunePage::count);
    for (const Worker* worker : {&ranker_, &measurer_}) {
        connect(worker, &Worker::busyChanged, this, &PrunePage::showControls);
        connect(worker, &Worker::failed, error_, &Banner::setMessage);
        connect(worker, &Worker::cancelled, this, [this] {
            ranked_.reset();
            measured_->setText("Stopped. What was done so far is kept for the next start.");
            showControls();
        });
    }
    offerMethods();
}

void PrunePage::showEvent(QShowEvent* /*event*/) {
    rank();
    count();
}

size_t PrunePage::position() const {
    const std::vector<Step>& steps = document_.recipe().steps;
    const auto narrows = [](const Step& step) { return step.enabled && std::holds_alternative<NarrowStep>(step.edit); };
    return static_cast<size_t>(std::ranges::find_if(steps, narrows) - steps.begin());
}

const NarrowStep* PrunePage::step() const {
    const std::vector<Step>& steps = document_.recipe().steps;
    return position() < steps.size() ? &std::get<NarrowStep>(steps[position()].edit) : nullptr;
}

void PrunePage::changeStep(const std::function<void(NarrowStep&)>& modify, quint64 gesture) {
    Recipe recipe = document_.recipe();
    size_t place = position();
    if (step() == nullptr) {
        const NarrowStep first{.method = static_cast<NarrowStep::Method>(method_->currentData().toInt())};
        place = recipe.positionFor(first);
        recipe.steps.insert(recipe.steps.begin() + static_cast<ptrdiff_t>(place), {first});
        Q_EMIT recipeWanted();
    }
    modify(std::get<NarrowStep>(recipe.steps[place].edit));
    document_.setRecipe(recipe, "Prune", gesture);
}

void PrunePage::chooseByHand(const std::string& unit, bool goes) {
    changeStep([&](NarrowStep& step) {
        if (std::erase(step.kept, unit) + std::erase(step.removed, unit) == 0) {
            (goes ? step.kept : step.removed).push_back(unit);
        }
    });
}

void PrunePage::startOrStop() {
    if (ranker_.isBusy() || measurer_.isBusy()) {
        ranker_.requestStop();
        measurer_.requestStop();
        document_.stopPreview();
    } else {
        changeStep([](NarrowStep&) {});
        document_.resumePreview();
    }
}

void PrunePage::offerMethods() {
    method_->clear();
    for (const NarrowStep::Method method : document_.narrowingMethods()) {
        method_->addItem(shown(NarrowStep::methodLabels.at(static_cast<size_t>(method))), static_cast<int>(method));
    }
    showControls();
}

void PrunePage::showControls() {
    const bool isBusy = ranker_.isBusy() || measurer_.isBusy();
    const bool applies = method_->count() > 0;
    method_->setCurrentIndex(step() != nullptr ? method_->findData(static_cast<int>(step()->method)) : 0);
    method_->setEnabled(applies);
    amount_->setAmount(step() != nullptr ? step()->amount : NarrowStep().amount);
    amount_->setEnabled(applies);
    start_->setText(isBusy ? "Stop" : "Start");
    start_->setEnabled(applies && (isBusy || step() == nullptr || !ranked_));
    plot_->setNotice(
        step() != nullptr ? ""
        : applies
            ? "Start to rank what this model could lose. It is run on sample data, which takes minutes."
            : "Weightscope has no description of this model's structure. The recipe can still set weights to zero.");
}

void PrunePage::rank() {
    const std::pair wanted{document_.opened() ? document_.opened()->model : nullptr, document_.recipe()};
    if (!isVisible() || !wanted.first || ranked_ == wanted) {
        return;
    }
    ranked_ = wanted;
    measurer_.abandon();
    measured_->setText({});
    error_->setMessage({});
    if (step() == nullptr) {
        ranker_.abandon();
        plot_->setRanking(nullptr, {});
        estimate_->setValue("–");
        warning_->setMessage({});
    } else {
        std::set<std::string> byHand(step()->kept.begin(), step()->kept.end());
        byHand.insert(step()->removed.begin(), step()->removed.end());
        ranker_.run(
            [wanted, place = position()](Job& job) {
                return std::make_shared<const RankedModel>(
                    rankUnits(job, *wanted.first, wanted.second, place, chooseBackend({}, job.threads())));
            },
            [this, byHand](const std::shared_ptr<const RankedModel>& ranked) {
                plot_->setRanking(ranked, byHand);
                estimate_->setValue(ranked->lostShare ? shown(fmt::format("{:.2f}%", 100 * *ranked->lostShare))
                                                      : "Not measured");
                warning_->setMessages(ranked->warnings);
                measure();
            });
    }
    showControls();
}

void PrunePage::count() {
    if (!isVisible() || !document_.plan()) {
        return;
    }
    counter_.run(
        [source = document_.opened()->model, plan = document_.plan()](Job& job) {
            const Model& edited = plan->edited.model;
            const int64_t parameters = countParameters(edited).total;
            const Operations operations = operationsOf(job, edited);
            return std::array{
                withShare(formatShortCount(parameters), parameters, countParameters(*source).total),
                shown(formatBytes(plan->bytes())),
                withShare(formatShortCount(operations.count), operations.count, operationsOf(job, *source).count),
                "Operations a " + shown(operations.per)};
        },
        [this](const auto& texts) {
            parameters_->setValue(texts[0]);
            size_->setValue(texts[1]);
            operations_->setValue(texts[2]);
            operations_->setCaption(texts[3]);
        },
        Worker::Running::Finish);
}

void PrunePage::measure() {
    measured_->setText("Repairing and measuring…");
    measurer_.run(
        [source = document_.opened()->model, recipe = document_.recipe()](Job& job) {
            return measureHeldOut(job, *source, recipe,
                                  applyRecipe(job, *source, recipe, chooseBackend({}, job.threads())));
        },
        [this](const std::optional<HeldOutDamage>& measured) {
            measured_->setText(measured ? "Measured: " + shown(measured->text()) + "."
                                        : "The output is not measured. Give the step data, or use the Evaluate page.");
        });
}

} // namespace ws
