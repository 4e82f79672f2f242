#pragma once

#include "document/document.h"
#include "evaluate/evaluation_pane.h"
#include "inference/evaluation/sensitivity.h"

class QPushButton;

namespace ws {

class BarPlot;
class Table;

/// What the recipe costs in each layer alone, and sparing the layers where it costs most.
class SensitivityPane : public EvaluationPane {
public:
    explicit SensitivityPane(Document& document);

    bool isSettled() const override { return !sparer_.isBusy(); }

protected:
    Work prepare(const EvaluationInputs& inputs) override;
    const char* changeIn(const EvaluationInputs& now) const override;
    void refresh() override;

private:
    /// A recipe that sparing has made of the one that was measured. The results stand for it too, as does undo.
    struct Sparing {
        Recipe recipe;
        std::vector<size_t> parts;
        std::vector<std::string> warnings{};
    };

    const Sparing* sparingOf(const Recipe& recipe) const;
    std::vector<size_t> sparedParts() const;
    std::optional<size_t> worstUnspared() const;
    void adopt(std::shared_ptr<const Sensitivity> sensitivity, const std::vector<std::string>& warnings);
    void spare(std::optional<size_t> part);
    void showButtons();

    Document& document_;
    std::shared_ptr<const Sensitivity> sensitivity_;
    std::vector<Sparing> sparings_;
    QLabel* summary_;
    QPushButton* spareWorst_;
    QPushButton* spareSelected_;
    Banner* unspared_;
    BarPlot* plot_;
    Table* table_;
    Worker sparer_;
};

} // namespace ws
