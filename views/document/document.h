#pragma once

#include "common/worker.h"
#include "export/preview.h"
#include "model/counts.h"
#include "model/module_tree.h"

#include <QUndoStack>

namespace ws {

struct OpenedModel {
    ModelPtr model;
    std::string title;
    ModuleTree tree;
    ParameterCounts counts;
};

/// An open model, its recipe with the undo history, and the preview that follows from the two.
class Document : public QObject {
    Q_OBJECT

public:
    explicit Document(Workspace& workspace);

    Workspace& workspace() const { return workspace_; }

    /// If opening fails, the model that was open stays.
    void open(const QString& path);
    /// Null until a model is open.
    const std::shared_ptr<const OpenedModel>& opened() const { return opened_; }

    const Recipe& recipe() const { return recipe_; }
    /// Changes in a row with the same nonzero `gesture`, such as a slider's drag, are undone as one.
    void setRecipe(const Recipe& recipe, const QString& description, quint64 gesture = 0);
    void loadRecipe(const QString& path);
    void saveRecipe(const QString& path);
    QUndoStack& undoStack() { return undoStack_; }

    /// Null while the recipe cannot be applied.
    const std::shared_ptr<const ExportPlan>& plan() const { return plan_; }
    /// The model after the recipe, or without a plan the opened one.
    ModelPtr edited() const;
    /// Null until the current plan has been measured.
    const std::shared_ptr<const Outcome>& outcome() const { return outcome_; }
    /// Why the recipe cannot be applied or measured. Empty if it can.
    const QString& problem() const { return problem_; }

    const Worker& opener() const { return opener_; }
    const Worker& measurer() const { return measurer_; }
    /// Whether the plan and the outcome are those of the current recipe.
    bool isSettled() const { return !opener_.isBusy() && !planner_.isBusy() && !measurer_.isBusy(); }

Q_SIGNALS:
    void modelOpened();
    void recipeChanged();
    void planChanged();
    void outcomeChanged();
    /// A file could not be opened or saved.
    void failed(const QString& message);

private:
    class RecipeChange;

    void adopt(std::shared_ptr<const OpenedModel> opened);
    void replan(const Recipe& recipe);
    void setPlan(std::shared_ptr<const ExportPlan> plan, const QString& problem);

    Workspace& workspace_;
    std::shared_ptr<const OpenedModel> opened_;
    Recipe recipe_;
    std::shared_ptr<const ExportPlan> plan_;
    std::shared_ptr<const Outcome> outcome_;
    QString problem_;
    QUndoStack undoStack_;
    Worker opener_;
    Worker recipeFiles_;
    Worker planner_;
    Worker measurer_;
};

} // namespace ws
