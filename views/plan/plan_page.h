#pragma once

#include "document/document.h"
#include "memory/fit.h"
#include "memory/variants.h"

#include <QWidget>

class QLabel;

namespace ws {

class Banner;
class MemoryBars;
class PlanForm;

/// Whether the model, after its recipe, fits in each device's memory.
class PlanPage : public QWidget {
    Q_OBJECT

public:
    explicit PlanPage(Document& document);

    bool isSettled() const { return !planner_.isBusy() && !detector_.isBusy(); }

protected:
    void showEvent(QShowEvent* event) override;

private:
    struct PartFigure {
        QWidget* box;
        QLabel* value;
        QLabel* detail;
    };

    QWidget* makeSummary();
    QWidget* makeResults();
    void replan();
    void showProblem(const QString& problem);
    void showPlan();
    void showSummary(const MemoryPlan& plan);
    void showStages(const MemoryPlan& plan);

    Document& document_;
    std::shared_ptr<const MemoryPlan> plan_; ///< Null while there is a problem
    bool followsRecipe_ = false;
    std::vector<MemoryDevice> devices_;
    PlanForm* form_;
    Banner* problem_;
    Banner* warnings_;
    QWidget* results_ = nullptr;
    QLabel* total_ = nullptr;
    QLabel* totalCaption_ = nullptr;
    std::array<PartFigure, memoryParts.size()> parts_{};
    QWidget* loraCard_ = nullptr;
    QLabel* loraSummary_ = nullptr;
    QLabel* loraLine_ = nullptr;
    MemoryBars* deviceBars_ = nullptr;
    QWidget* stageCard_ = nullptr;
    MemoryBars* stageBars_ = nullptr;
    QWidget* variantCard_ = nullptr;
    QLabel* variantHeading_ = nullptr;
    MemoryBars* variantBars_ = nullptr;
    QWidget* savingCard_ = nullptr;
    MemoryBars* savingBars_ = nullptr;
    QLabel* notes_ = nullptr;
    Worker planner_;
    Worker detector_;
};

} // namespace ws
