#pragma once

#include "document/document.h"
#include "study/experiments/experiment_comparison.h"
#include "study/experiments/experiment_store.h"

#include <QWidget>

class QCheckBox;
class QLabel;
class QLineEdit;
class QPushButton;

namespace ws {

class Banner;
class Picker;
class ScatterPlot;
class Table;

/// Compares the recipes that were evaluated on the model, here or by any other run of the program, and writes the
/// report.
class ExperimentsPage : public QWidget {
    Q_OBJECT

public:
    explicit ExperimentsPage(Document& document);

    /// Asks where, and writes it.
    void writeReport();
    bool isSettled() const { return !reader_.isBusy() && !reporter_.isBusy() && changes_ == 0; }

Q_SIGNALS:
    void recipeWanted();
    void exportWanted();
    void evaluationWanted();
    void saveWanted(const ws::RecipeFile& file);

protected:
    void showEvent(QShowEvent* event) override;

private:
    struct Kept {
        std::shared_ptr<const ExperimentStore> store;
        std::vector<ExperimentComparison> comparisons{};
        std::vector<std::string> warnings{};
        fs::file_time_type changed{}; ///< Of the store's folder
    };

    QLayout* makeHeader();
    QWidget* makeInvitation();
    QWidget* makeActions();
    void read();
    void adopt(std::shared_ptr<const Kept> kept);
    const ExperimentComparison* comparison() const;
    const Experiment* chosen() const;
    void showComparison();
    void showChosen();
    void restore();
    void remove();
    void change(std::function<void(const ExperimentStore&)> work);

    Document& document_;
    Picker* data_;
    ScatterPlot* plot_;
    Table* table_;
    QLineEdit* name_ = nullptr;
    QLabel* steps_ = nullptr;
    QCheckBox* showsPrivate_ = nullptr;
    QPushButton* report_ = nullptr;
    QWidget* actions_ = nullptr;
    QWidget* results_;
    QWidget* invitation_ = nullptr;
    Banner* error_;
    Banner* warnings_;
    Banner* success_;
    Banner* caveats_; ///< Of the chosen one
    std::shared_ptr<const Kept> kept_;
    std::string chosenId_;
    std::string namedId_; ///< Whose name the box holds
    int changes_ = 0;     ///< That are being written
    QTimer watch_;
    Worker reader_;
    Worker reporter_;
};

} // namespace ws
