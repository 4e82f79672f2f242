#pragma once

#include "document/recipe_keeper.h"

#include <QWidget>

class QPushButton;
class QStackedWidget;

namespace ws {

class Banner;
class ComparePage;
class EvaluatePage;
class ExperimentsPage;
class HealthBadge;
class HealthPage;
class MetadataPage;
class OverviewPage;
class PlanPage;
class PrunePage;
class QuantizePage;
class Saver;
class StatusLine;
class StructurePage;
class TensorBrowser;
class TensorPage;

/// The tab of one model: its counts above its pages, beside its recipe.
class ModelPage : public QWidget {
    Q_OBJECT

public:
    enum class Page : uint8_t {
        Structure,
        Overview,
        Tensors,
        Tensor,
        Health,
        Compare,
        Metadata,
        Prune,
        Quantize,
        Plan,
        Evaluate,
        Experiments
    };
    static constexpr std::array pageNames{"Structure", "Overview", "Tensors",  "Values", "Health",   "Compare",
                                          "Metadata",  "Prune",    "Quantize", "Plan",   "Evaluate", "Experiments"};

    /// Starts to open the model.
    ModelPage(Workspace& workspace, const QString& path);
    ~ModelPage() override;

    Document& document() { return document_; }
    RecipeKeeper& keeper() { return keeper_; }
    Saver& saver() const { return *saver_; }
    Page page() const { return page_; }
    void showPage(Page page);
    /// The page itself, without the tree and the recipe beside it.
    QWidget* pageWidget() const;
    /// Whether all that is in sight is up to date, the background scan apart.
    bool isSettled() const;

    void focusSearch();
    void focusGoTo();
    void focusCompare();
    /// Starts the run that the Evaluate page shows, or stops it.
    void evaluate();
    void setRecipeShown(bool isShown);
    void toggleRecipe();
    void showExport();
    void writeReport();

protected:
    bool event(QEvent* event) override;
    void contextMenuEvent(QContextMenuEvent* event) override;

private:
    QWidget* makeContent();
    QWidget* makePageBar();
    void connectPages();
    /// These pages are made on first use, so that a model opens sooner.
    void makeLatePage(Page page);
    void focusPage();
    void showWeight(size_t weight);
    void showPlace(size_t countedWeight, const Shape& index);

    Document document_;
    RecipeKeeper keeper_{document_};
    Page page_ = Page::Overview;
    Saver* saver_;
    QWidget* content_ = nullptr;
    std::array<QPushButton*, pageNames.size()> pageButtons_{};
    QPushButton* recipeToggle_ = nullptr;
    HealthBadge* badge_ = nullptr;
    Banner* error_ = nullptr;
    Banner* doubt_ = nullptr;
    QStackedWidget* pages_ = nullptr;
    TensorBrowser* browser_ = nullptr;
    StructurePage* structure_ = nullptr;
    OverviewPage* overview_ = nullptr;
    TensorPage* tensor_ = nullptr;
    HealthPage* health_ = nullptr;
    ComparePage* compare_ = nullptr;
    MetadataPage* metadata_ = nullptr;
    PrunePage* prune_ = nullptr;
    QuantizePage* quantize_ = nullptr;
    PlanPage* plan_ = nullptr;
    EvaluatePage* evaluate_ = nullptr;
    ExperimentsPage* experiments_ = nullptr;
    StatusLine* status_ = nullptr;
};

} // namespace ws
