#include "recipe/curve_pane.h"

#include "common/widgets.h"
#include "export/forecast.h"
#include "plots/line_plot.h"

namespace ws {

CurvePane::CurvePane(Document& document)
    : document_(document), worker_(document.workspace(), Priority::Background),
      plot_(new LinePlot("pruningCurve", "Error against the amount pruned", "Click a point to prune that much.")) {
    plot_->setFixedHeight(150);
    plot_->setLabels("Pruned, %", "Error, %");
    setLayout(makeColumn({makeLabel("Estimated error at each amount", "caption"), plot_}, 4));
    hide();
    connect(&document, &Document::outcomeChanged, this, &CurvePane::refresh);
    connect(plot_, &LinePlot::pointChosen, this, [this](size_t /*series*/, size_t point) {
        Recipe recipe = document_.recipe();
        if (const std::optional<size_t> position = lastPruningStep(recipe)) {
            std::get<PruneStep>(recipe.steps[*position].edit).amount = {plot_->series().front().x[point] / 100};
            document_.setRecipe(recipe, "Change step");
        }
    });
}

void CurvePane::refresh() {
    const Recipe recipe = curveRecipeOf({document_.recipe().steps, document_.target()});
    const ModelPtr model = document_.opened()->model;
    if (recipe != drawnFor_ || model != drawnModel_) {
        worker_.abandon();
        hide();
        drawnFor_ = {};
    }
    // It waits for the outcome, whose scan it needs too.
    if (!document_.outcome() || document_.isPlanning() || recipe.steps.empty()) {
        return;
    }
    if (const std::optional<size_t> position = lastPruningStep(document_.recipe());
        position && !document_.outcome()->isEstimate) {
        const auto* fraction =
            std::get_if<double>(&std::get<PruneStep>(document_.recipe().steps[*position].edit).amount.value);
        plot_->setMark(fraction != nullptr ? 100 * *fraction : 0, fraction != nullptr ? "now" : "");
    }
    drawnModel_ = model;
    if (std::exchange(drawnFor_, recipe) == recipe) {
        return;
    }
    worker_.run([model, recipe](Job& job) { return estimateCurve(job, *model, recipe); },
                [this](const PruningCurve& curve) {
                    LinePlot::Series line{};
                    for (size_t point = 0; point < curve.amounts.size(); ++point) {
                        line.x.push_back(std::round(100 * curve.amounts[point]));
                        line.y.push_back(100 * curve.errors[point]);
                    }
                    plot_->setSeries({line});
                    setVisible(!line.x.empty());
                });
}

} // namespace ws
