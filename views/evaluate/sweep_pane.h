#pragma once

#include "document/document.h"
#include "evaluate/evaluation_pane.h"
#include "study/sweep.h"

class QPushButton;

namespace ws {

class ScatterPlot;
class Table;

/// The model's main figure against sparsity or size. Choosing a point makes it the recipe.
class SweepPane : public EvaluationPane {
public:
    explicit SweepPane(Document& document);

    std::pair<size_t, size_t> partsDone() const override;

protected:
    Work prepare(const EvaluationInputs& inputs) override;
    const char* changeIn(const EvaluationInputs& now) const override;
    void refresh() override;

private:
    SweepAxis chosenAxis() const;
    void adopt(std::shared_ptr<const Sweep> sweep);
    void choose(size_t point);

    Document& document_;
    std::shared_ptr<const Sweep> sweep_;
    QPushButton* bySize_;
    ScatterPlot* plot_;
    Table* table_;
    Banner* refusals_;
};

} // namespace ws
