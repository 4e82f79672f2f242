#pragma once

#include "edit/evaluation_inputs.h"

#include <QWidget>

class QLabel;
class QPushButton;

namespace ws {

class Banner;

/// One kind of run and its results, which stream in, may be left partial, and go stale.
class EvaluationPane : public QWidget {
    Q_OBJECT

public:
    /// Hands a function to the GUI thread.
    using Post = std::function<void(std::function<void()>)>;
    /// Runs on a job's thread, and holds copies of all that it reads.
    using Work = std::function<void(Job&, const Post&)>;

    struct Labels {
        const char* name; ///< Starts the names of its widgets
        QString tab;
        QString action;
        QString title;
        QString invitation;
    };

    const Labels& labels() const { return labels_; }

    /// The results that are shown are put aside, and come back unless this run ends with some of its own.
    Work begin(const EvaluationInputs& inputs);
    /// Takes what the run has posted.
    void receive(std::function<void()> show);
    /// How many parts are done, of how many. None for a run whose stages do not repeat.
    virtual std::pair<size_t, size_t> partsDone() const { return {}; }
    void finish();
    void stop();
    void showFailure(const QString& message);
    /// Marks the results if they are not those of these inputs.
    void follow(const EvaluationInputs& now);
    virtual bool isSettled() const { return true; }

Q_SIGNALS:
    void runWanted();
    /// A choice in the pane itself, which the results may depend on.
    void optionsChanged();
    void recipeWanted();

protected:
    explicit EvaluationPane(Labels labels);

    /// `options` may be null, and stays in sight while there are no results.
    void setParts(QLayout* options, QWidget* results);
    /// Call it whenever results arrive.
    void showResults(const RunReport& run, std::vector<std::string> warnings, const QString& extent);
    void showError(const QString& message);
    bool isStale() const { return isStale_; }
    bool isRunning() const { return state_ == State::Running; }
    /// The inputs that the shown results were computed from.
    const EvaluationInputs& runInputs() const { return runInputs_; }

    virtual Work prepare(const EvaluationInputs& inputs) = 0;
    /// What has changed since the run, as a sentence without a full stop. Null if nothing that matters has.
    virtual const char* changeIn(const EvaluationInputs& now) const = 0;
    /// After the inputs or the state have changed, while there are results.
    virtual void refresh() {}
    /// Whether each post shows all the results so far, so that the last one can bring them back.
    virtual bool postsWholeResults() const { return true; }
    bool hasResults() const { return hasResults_; }

private:
    enum class State : uint8_t { Idle, Running, Done, Stopped, Failed };

    struct Run {
        EvaluationInputs inputs;
        std::function<void()> show;
        State state;
    };

    void setState(State state);
    void endEarly(State state);
    void showOtherRun();

    Labels labels_;
    EvaluationInputs runInputs_;
    std::function<void()> show_;
    std::optional<Run> other_; ///< The earlier run, or while that is shown the unfinished one
    State state_ = State::Idle;
    bool hasResults_ = false;
    bool isStale_ = false;
    int resultsShown_ = 0;
    QString extent_;
    Banner* error_;
    Banner* stale_;
    Banner* warnings_;
    QLabel* title_;
    QWidget* invitation_;
    QWidget* results_ = nullptr;
    QLabel* chip_;
    QLabel* report_;
    QPushButton* otherRun_;
};

} // namespace ws
