#include "document/document.h"

#include "base/staging.h"
#include "base/text.h"
#include "edit/recipe_file.h"
#include "export/destination.h"
#include "formats/hub_cache.h"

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
      planner_(workspace, Priority::Interactive), measurer_(workspace, Priority::Background) {
    for (const Worker* worker : {&opener_, &recipeFiles_}) {
        connect(worker, &Worker::failed, this, [this](const QString& message) {
            spdlog::error("{}", message.toStdString());
            Q_EMIT failed(message);
        });
    }
    connect(&planner_, &Worker::failed, this, [this](const QString& message) { setPlan(nullptr, message); });
    connect(&measurer_, &Worker::failed, this, [this](const QString& message) {
        problem_ = message;
        Q_EMIT outcomeChanged();
    });
}

void Document::open(const QString& path) {
    opener_.run(
        [path = fs::path(path.toStdString())](Job& job) {
            const ModelPtr model = openModel(job, path);
            return std::make_shared<const OpenedModel>(OpenedModel{model, modelTitle(model->container.path),
                                                                   buildModuleTree(*model), countParameters(*model)});
        },
        [this](const auto& opened) { adopt(opened); });
}

void Document::adopt(std::shared_ptr<const OpenedModel> opened) {
    planner_.abandon();
    opened_ = std::move(opened);
    plan_ = nullptr;
    outcome_ = nullptr;
    problem_.clear();
    undoStack_.clear();
    spdlog::info("Opened {}: {}, {}.", opened_->title, countOf(std::ssize(opened_->model->weights), "tensor"),
                 countOf(opened_->counts.total, "parameter"));
    for (const std::string& warning : opened_->model->container.warnings) {
        spdlog::warn("{}", warning);
    }
    Q_EMIT modelOpened();
    replan({});
}

void Document::setRecipe(const Recipe& recipe, const QString& description, quint64 gesture) {
    if (opened_ && recipe != recipe_) {
        undoStack_.push(new RecipeChange(*this, recipe, description, gesture));
    }
}

void Document::loadRecipe(const QString& path) {
    recipeFiles_.run([path = path.toStdString()](Job&) { return ws::loadRecipe(path); },
                     [this](const Recipe& recipe) { setRecipe(recipe, "Open recipe"); }, Worker::Running::Finish);
}

void Document::saveRecipe(const QString& path) {
    recipeFiles_.run(
        [path = path.toStdString(), recipe = recipe_, model = opened_->model](Job&) {
            recipe.validate();
            requireApartFromSource(model->container, path);
            writeTextFile(path, recipeText(recipe), true); // The file dialog has asked before replacing.
            return path;
        },
        [](const std::string& saved) { spdlog::info("Saved the recipe as {}.", saved); }, Worker::Running::Finish);
}

ModelPtr Document::edited() const {
    return plan_ ? ModelPtr(plan_, &plan_->edited.model) : opened_->model;
}

void Document::replan(const Recipe& recipe) {
    recipe_ = recipe;
    outcome_ = nullptr;
    measurer_.abandon();
    // Every back end gives the same bytes, so the preview needs no GPU.
    planner_.run(
        [recipe, model = opened_->model](Job&) {
            return std::make_shared<const ExportPlan>(
                planExport(applyRecipe(*model, recipe, cpuBackend()), recipe.target));
        },
        [this](const auto& plan) { setPlan(plan, {}); }, Worker::Running::Finish);
    Q_EMIT recipeChanged();
    Q_EMIT outcomeChanged();
}

void Document::setPlan(std::shared_ptr<const ExportPlan> plan, const QString& problem) {
    plan_ = std::move(plan);
    problem_ = problem;
    if (plan_ && !planner_.isBusy()) {
        measurer_.run(
            [source = opened_->model, model = edited()](Job& job) {
                return std::make_shared<const Outcome>(previewExport(job, *source, *model, Coverage::EditedWeights));
            },
            [this](const auto& outcome) {
                outcome_ = outcome;
                Q_EMIT outcomeChanged();
            });
    }
    Q_EMIT planChanged();
    Q_EMIT outcomeChanged();
}

} // namespace ws
