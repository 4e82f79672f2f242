#pragma once

#include "common/worker.h"
#include "document/scanner.h"
#include "export/preview.h"
#include "model/training.h"

#include <QTimer>
#include <QUndoStack>

namespace ws {

/// An open model, its recipe with the undo history, and the preview that follows from the two.
class Document : public QObject {
    Q_OBJECT

public:
    explicit Document(Workspace& workspace);

    Workspace& workspace() const { return workspace_; }

    /// A damaged model opens as far as it is readable, and a training run at its last checkpoint.
    void open(const QString& path);
    /// Opens the same paths again, and keeps the recipe. If that fails, the model that was open stays.
    void reload();
    /// The model that the recipe edits. Null until one is open.
    const ListingPtr& opened() const { return views_.own; }

    /// Counts an adapter together with the model at `path`, or without one if that is empty.
    void attachBase(const QString& path);
    /// Null unless a base is attached.
    const ModelPtr& base() const { return views_.base; }
    /// The opened model, with its base if one is attached.
    const ListingPtr& counted() const { return views_.counted; }

    bool hasStoredView() const { return views_.stored != nullptr; }
    void setShowsStored(bool showsStored);
    /// What the tree and the plots show: the counted model, or its tensors as stored.
    const ListingPtr& listed() const { return showsStored_ && views_.stored ? views_.stored : views_.counted; }
    /// The listed model after the recipe, with the same weights in the same order.
    const ModelPtr& edited() const { return edited_; }

    Scanner& scanner() { return scanner_; }
    /// What is known of the listed weights.
    Survey survey() const { return {listed()->model, listed()->scan, changes_}; }

    /// For the nodes of `counted()`.
    const TrainingChoice& training() const { return *training_; }
    void setTrains(size_t node, bool trains);
    void resetTraining();

    const Recipe& recipe() const { return recipe_; }
    /// What a quantization step starts as: with error feedback, once it is known that the model runs.
    const QuantizeStep& newQuantizeStep() const { return newQuantizeStep_; }
    /// What a pruning step starts as: the best method that applies.
    const Edit& newPruning() const { return newPruning_; }
    const std::vector<NarrowStep::Method>& narrowingMethods() const { return narrowingMethods_; }
    /// Changes in a row with the same nonzero `gesture`, such as a slider's drag, are undone as one.
    void setRecipe(const Recipe& recipe, const QString& description, quint64 gesture = 0);
    /// Sets a recipe that was read from a file. `doubt` says how it may not suit this model, or is empty.
    void takeRecipe(const Recipe& recipe, const QString& description, const std::string& doubt);
    void loadRecipe(const QString& path);
    void saveRecipe(const QString& path);
    bool hasUnsavedRecipe() const { return !recipe_.steps.empty() && recipe_ != savedRecipe_; }
    QUndoStack& undoStack() { return undoStack_; }

    /// What the preview is of, and the export dialog offers first.
    Target target() const { return recipe_.suggestedTarget(*opened()->model); }
    /// Null while the recipe cannot be applied.
    const std::shared_ptr<const ExportPlan>& plan() const { return plan_; }
    /// Null until the current plan has been estimated or measured. While a slider moves, it lags by a moment.
    const std::shared_ptr<const Outcome>& outcome() const { return outcome_; }
    /// Why the recipe cannot be applied or measured. Empty if it can.
    const QString& problem() const { return problem_; }

    /// For a text or another model that a page reads, so that nothing is saved over it.
    void addInput(const fs::path& path) { otherInputs_.insert(path); }
    /// A check for any thread, which fails if an output would replace the model, its base or any other input.
    std::function<void(const fs::path&)> outputGuard() const;

    /// Globs for the rows that are selected in the tree.
    const std::vector<std::string>& selection() const { return selection_; }
    void setSelection(std::vector<std::string> globs) { selection_ = std::move(globs); }

    /// Whether the plan is still that of an earlier recipe.
    bool isPlanning() const { return planner_.isBusy(); }
    /// A preview may have to run the model, which takes long. It starts again with the next change.
    void stopPreview();
    void resumePreview() { replan(recipe_); }
    const Worker& planner() const { return planner_; }
    const Worker& measurer() const { return measurer_; }
    /// Whether the plan and the outcome are those of the current recipe.
    bool isSettled() const {
        return !opener_.isBusy() && !recipeFiles_.isBusy() && !planner_.isBusy() && !measurer_.isBusy() &&
               !prober_.isBusy() && !refine_.isActive();
    }

Q_SIGNALS:
    void modelOpened();
    /// `listed()` is another model, as it is after every opening.
    void listingChanged();
    void trainingChanged();
    void methodsChanged();
    void recipeChanged();
    /// The recipe was saved to a file, or loaded from one.
    void recipeSaved();
    void recipeMayNotFit(const std::string& doubt);
    void planChanged();
    void outcomeChanged();
    /// A file could not be opened or saved.
    void failed(const QString& message);
    /// A weight file is no longer the one that was opened. The message is empty once that is over.
    void changedOnDisk(const QString& message);

private:
    class RecipeChange;

    struct Views {
        ListingPtr own;
        ModelPtr base;
        ListingPtr counted;
        ListingPtr stored; ///< Null where it would be the same
    };

    static Views viewsOf(Job& job, const ListingPtr& own, const fs::path& basePath);
    void load(const fs::path& path, const fs::path& basePath);
    void adopt(const Views& views);
    void relist();
    void replan(const Recipe& recipe);
    void setPlan(std::shared_ptr<const ExportPlan> plan, ModelPtr edited, const QString& problem);
    void measure(bool isEstimate);
    void forgetOutcome();
    void checkFiles();

    Workspace& workspace_;
    Views views_;
    bool showsStored_ = false;
    std::unique_ptr<TrainingChoice> training_;
    Recipe recipe_;
    Recipe savedRecipe_;
    QuantizeStep newQuantizeStep_;
    Edit newPruning_ = PruneStep{{0.25}};
    std::vector<NarrowStep::Method> narrowingMethods_;
    std::shared_ptr<const ExportPlan> plan_;
    ModelPtr edited_;
    std::shared_ptr<const Outcome> outcome_;
    std::shared_ptr<const std::vector<std::optional<Change>>> changes_;
    QString problem_;
    QUndoStack undoStack_;
    std::vector<std::string> selection_;
    std::set<fs::path> otherInputs_;
    QTimer watchTimer_;
    QTimer refine_; ///< Starts the exact measurement once the recipe stops changing
    QTimer expire_; ///< Drops an outcome that has been out of date too long
    Worker opener_;
    Worker recipeFiles_;
    Worker planner_;
    Worker measurer_;
    Worker watcher_;
    Worker prober_;
    Scanner scanner_;
};

} // namespace ws
