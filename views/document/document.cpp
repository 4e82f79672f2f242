#include "document/document.h"

#include "analysis/compare/run.h"
#include "analysis/listing/listing.h"
#include "base/hub/repository.h"
#include "base/text.h"
#include "compute/loader.h"
#include "edit/recipe_file.h"
#include "export/destination.h"
#include "export/forecast.h"
#include "model/adapter/adapter.h"
#include "study/pruning_choice.h"
#include "study/tradeoff.h"

#include <spdlog/spdlog.h>

namespace ws {

class Document::RecipeChange final : public QUndoCommand {
public:
    RecipeChange(Document& document, Recipe after, const QString& description, quint64 gesture)
        : QUndoCommand(description), document_(document), before_(document.recipe()), after_(std::move(after)),
          gesture_(gesture) {}

    void undo() override { document_.replan(before_); }
    void redo() override { document_.replan(after_); }
    int id() const override { return 1; }

    bool mergeWith(const QUndoCommand* other) override {
        const auto& next = static_cast<const RecipeChange&>(*other);
        if (gesture_ == 0 || next.gesture_ != gesture_) {
            return false;
        }
        after_ = next.after_;
        setObsolete(after_ == before_);
        return true;
    }

private:
    Document& document_;
    Recipe before_;
    Recipe after_;
    quint64 gesture_;
};

Document::Document(Workspace& workspace)
    : workspace_(workspace), opener_(workspace, Priority::Interactive), recipeFiles_(workspace, Priority::Interactive),
      planner_(workspace, Priority::Interactive), measurer_(workspace, Priority::Background),
      watcher_(workspace, Priority::Background), prober_(workspace, Priority::Background), scanner_(workspace) {
    for (const Worker* worker : {&opener_, &recipeFiles_}) {
        connect(worker, &Worker::failed, this, [this](const QString& message) {
            spdlog::error("{}", message.toStdString());
            Q_EMIT failed(message);
        });
    }
    connect(&scanner_.worker(), &Worker::failed, this,
            [](const QString& message) { spdlog::error("{}", message.toStdString()); });
    connect(&planner_, &Worker::failed, this,
            [this](const QString& message) { setPlan(nullptr, listed()->model, message); });
    connect(&measurer_, &Worker::failed, this, [this](const QString& message) {
        problem_ = message;
        forgetOutcome();
    });
    for (QTimer* timer : {&refine_, &expire_}) {
        timer->setSingleShot(true);
        timer->setInterval(120);
    }
    connect(&refine_, &QTimer::timeout, this, [this] { measure(false); });
    connect(&expire_, &QTimer::timeout, this, &Document::forgetOutcome);
    // Files are polled, since network file systems send no notice of changes.
    watchTimer_.setInterval(1000);
    connect(&watchTimer_, &QTimer::timeout, this, &Document::checkFiles);
    connect(&watcher_, &Worker::failed, this, [this](const QString& message) {
        watchTimer_.stop();
        spdlog::error("{}", message.toStdString());
        Q_EMIT changedOnDisk(message);
    });
}

Document::Views Document::viewsOf(Job& job, const ListingPtr& own, const fs::path& basePath) {
    Views views{own, basePath.empty() ? nullptr : openModel(job, basePath), own, nullptr};
    if (views.base) {
        views.counted = listingOf(withBase(*own->model, *views.base));
    }
    views.stored = storedListingOf(*views.counted);
    return views;
}

void Document::open(const QString& path) {
    load(path.toStdString(), {});
}

void Document::reload() {
    load(opened()->model->container.path, base() ? base()->container.path : fs::path());
}

void Document::load(const fs::path& path, const fs::path& basePath) {
    opener_.run(
        [=](Job& job) {
            return viewsOf(job, listingOf(openModel(job, modelOrLastStep(path), OnDamage::ListTheRest)), basePath);
        },
        [this](const Views& views) { adopt(views); });
}

void Document::attachBase(const QString& path) {
    opener_.run([own = opened(), path = fs::path(path.toStdString())](Job& job) { return viewsOf(job, own, path); },
                [this](const Views& views) { adopt(views); });
}

void Document::adopt(const Views& views) {
    const bool isAnotherModel = views.own != views_.own;
    views_ = views;
    training_ = std::make_unique<TrainingChoice>(*counted()->model, counted()->tree);
    plan_ = nullptr;
    outcome_ = nullptr;
    problem_.clear();
    watcher_.abandon();
    watchTimer_.start();
    Q_EMIT changedOnDisk({});
    if (isAnotherModel) {
        prober_.run(
            [model = opened()->model](Job& job) {
                return std::tuple(bestQuantizeStep(job, *model), bestPruning(job, *model, {}),
                                  narrowingMethodsFor(job, *model));
            },
            [this](const auto& found) {
                std::tie(newQuantizeStep_, newPruning_, narrowingMethods_) = found;
                Q_EMIT methodsChanged();
            });
        const Container& container = opened()->model->container;
        spdlog::info("Opened {}: {}, {}.", opened()->title, countOf(std::ssize(opened()->model->weights), "tensor"),
                     countOf(opened()->counts.total, "parameter"));
        std::ranges::for_each(container.damage, [](const std::string& error) { spdlog::error("{}", error); });
        std::ranges::for_each(container.warnings, [](const std::string& warning) { spdlog::warn("{}", warning); });
    }
    // The statistics would download all of it.
    if (isAnotherModel && isHubAddress(opened()->model->container.path)) {
        scanner_.setStopped(true);
    }
    relist();
    if (isAnotherModel) {
        Q_EMIT modelOpened();
    }
}

void Document::setShowsStored(bool showsStored) {
    if (std::exchange(showsStored_, showsStored) != showsStored) {
        relist();
    }
}

void Document::relist() {
    planner_.abandon();
    edited_ = listed()->model;
    changes_ = nullptr;
    Q_EMIT listingChanged();
    replan(recipe_);
    scanner_.setListing(*listed());
}

void Document::setTrains(size_t node, bool trains) {
    training_->setTrains(node, trains);
    Q_EMIT trainingChanged();
}

void Document::resetTraining() {
    training_->reset();
    Q_EMIT trainingChanged();
}

void Document::checkFiles() {
    if (!watcher_.isBusy()) {
        watcher_.run(
            [model = counted()->model](Job&) {
                model->requireUnchanged();
                return true;
            },
            [](bool) {});
    }
}

void Document::setRecipe(const Recipe& recipe, const QString& description, quint64 gesture) {
    if (opened() && recipe != recipe_) {
        undoStack_.push(new RecipeChange(*this, recipe, description, gesture));
    }
}

void Document::loadRecipe(const QString& path) {
    recipeFiles_.run(
        [path = path.toStdString(), model = opened()->model](Job&) {
            // What is wrong with a step is shown beside it, where it can be corrected.
            const RecipeFile file = parseUnfinishedRecipe(readTextFile(path), path);
            return std::pair(file.recipe, file.origin ? file.origin->doubtAbout(*model) : "");
        },
        [this](const auto& loaded) {
            savedRecipe_ = loaded.first;
            takeRecipe(loaded.first, "Open recipe", loaded.second);
            Q_EMIT recipeSaved();
        },
        Worker::Running::Finish);
}

void Document::takeRecipe(const Recipe& recipe, const QString& description, const std::string& doubt) {
    setRecipe(recipe, description);
    if (!doubt.empty()) {
        spdlog::warn("{}", doubt);
        Q_EMIT recipeMayNotFit(doubt);
    }
}

void Document::saveRecipe(const QString& path) {
    recipeFiles_.run(
        [path = path.toStdString(), recipe = recipe_, model = opened()->model, guard = outputGuard()](Job&) {
            recipe.validate();
            guard(path);
            ws::saveRecipe({recipe, RecipeOrigin::of(*model)}, path, true); // The dialog has confirmed replacing it.
            return path;
        },
        [this, recipe = recipe_](const std::string& file) {
            spdlog::info("Saved the recipe as {}.", file);
            savedRecipe_ = recipe;
            Q_EMIT recipeSaved();
        },
        Worker::Running::Finish);
}

std::function<void(const fs::path&)> Document::outputGuard() const {
    std::vector<fs::path> paths = recipe_.inputs();
    paths.insert(paths.end(), otherInputs_.begin(), otherInputs_.end());
    return [paths = std::move(paths), models = std::array{opened()->model, base()}](const fs::path& output) {
        for (const ModelPtr& model : models) {
            if (model) {
                requireApartFromSource(model->container, output);
            }
        }
        requireApartFromInputs(paths, output);
    };
}

void Document::replan(const Recipe& recipe) {
    recipe_ = recipe;
    measurer_.abandon();
    refine_.stop();
    if (outcome_ && !expire_.isActive()) {
        expire_.start();
    }
    // Every back end gives the same bytes, so the preview needs no GPU.
    planner_.run(
        [recipe = Recipe{recipe.steps, target(), recipe.keepsMasks}, model = opened()->model,
         listed = listed()->model](Job& job) {
            const auto plan = std::make_shared<const ExportPlan>(
                planExport(applyRecipe(job, *model, recipe, previewBackend()), recipe.target));
            return std::pair(plan, withEdits(*listed, *model, plan->edited.model));
        },
        [this](const auto& planned) { setPlan(planned.first, planned.second, {}); },
        recipe.calibrates() ? Worker::Running::Cancel : Worker::Running::Finish);
    Q_EMIT recipeChanged();
    Q_EMIT outcomeChanged();
}

void Document::stopPreview() {
    if (!planner_.isBusy() && !measurer_.isBusy() && !refine_.isActive()) {
        return;
    }
    planner_.abandon();
    measurer_.abandon();
    refine_.stop();
    // Without a plan no page has a tensor to read, which would run the model again.
    setPlan(nullptr, listed()->model, "The preview was stopped. It goes on with the next change to the recipe.");
}

void Document::setPlan(std::shared_ptr<const ExportPlan> plan, ModelPtr edited, const QString& problem) {
    plan_ = std::move(plan);
    edited_ = std::move(edited);
    problem_ = problem;
    if (!plan_) {
        outcome_ = nullptr;
        changes_ = nullptr;
    } else if (!planner_.isBusy()) {
        measure(true);
    }
    Q_EMIT planChanged();
    Q_EMIT outcomeChanged();
}

void Document::forgetOutcome() {
    outcome_ = nullptr;
    changes_ = nullptr;
    Q_EMIT outcomeChanged();
}

void Document::measure(bool isEstimate) {
    measurer_.run(
        [source = opened()->model, plan = plan_, listed = listed()->model, isEstimate](Job& job) {
            std::optional<Outcome> outcome =
                isEstimate ? estimateOutcome(job, *source, plan->edited.model) : std::nullopt;
            if (!outcome) {
                outcome = previewExport(job, *source, plan->edited.model, Coverage::EditedWeights);
                std::ranges::move(plan->edited.valueWarnings(job), std::back_inserter(outcome->warnings));
            }
            auto changes =
                std::make_shared<const std::vector<std::optional<Change>>>(changesIn(*listed, *source, *outcome));
            return std::pair(std::make_shared<const Outcome>(std::move(*outcome)), std::move(changes));
        },
        [this](const auto& measured) {
            std::tie(outcome_, changes_) = measured;
            expire_.stop();
            if (outcome_->isEstimate) {
                refine_.start();
            }
            Q_EMIT outcomeChanged();
        });
}

} // namespace ws
