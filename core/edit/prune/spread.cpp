#include "edit/prune/spread.h"

#include "edit/draft_calibration.h"
#include "inference/calibration/matrix_damage.h"

#include <cmath>

namespace ws {
namespace {

struct LayerLoad {
    std::set<size_t> weights{};
    double entries = 0;
    double damage = 0;
};

/// A layer's damage is taken to grow e-fold with each seventh of its weights that goes. The sum is then least where
/// each layer's damage for an entry is the same.
std::vector<double> balancedFractions(const std::vector<LayerLoad>& layers, double fraction) {
    constexpr double growth = 7;
    const double reach = std::min({0.15, fraction, (1 - fraction) / 2});
    std::vector<double> fractions(layers.size());
    double low = -100;
    double high = 100;
    for (int halving = 0; halving < 60; ++halving) {
        const double level = (low + high) / 2;
        double excess = 0;
        for (size_t index = 0; index < layers.size(); ++index) {
            const double own = std::log(std::max(layers[index].damage, 1e-12) / layers[index].entries);
            fractions[index] = fraction + std::clamp((level - own) / growth, -reach, reach);
            excess += (fractions[index] - fraction) * layers[index].entries;
        }
        (excess > 0 ? high : low) = level;
    }
    return fractions;
}

} // namespace

WeightAmounts amountsBySensitivity(Draft& draft, const PruneStep& step, const std::vector<size_t>& chosen) {
    const CalibrationPtr calibration = calibrationFor(draft, draft.model, step.calibration);
    // SparseGPT's matrices make up for each other, so none can be judged alone.
    PruneStep even = step;
    even.spreads = false;
    even.method = step.isCalibrated() ? PruneStep::Method::Wanda : step.method;
    Draft trial{draft.job, draft.model, draft.backend};
    even.describe(trial);
    std::map<size_t, TensorPtr> pruned;
    WeightAmounts amounts;
    for (const size_t position : chosen) {
        pruned[position] = trial.model.weights[position].values;
        amounts[position] = step.amount;
    }
    std::map<size_t, double> damages = measureMatrixDamage(draft.job, calibration, pruned);
    std::vector<LayerLoad> layers;
    for (const NetworkLayer& layer : calibration->network().layers) {
        LayerLoad load;
        for (const Module& module : layer.modules) {
            if (module.isProjected() && pruned.contains(module.position) &&
                load.weights.insert(module.position).second) {
                load.entries += static_cast<double>(module.weight->elements());
                load.damage += damages[module.position];
            }
        }
        if (!load.weights.empty()) {
            layers.push_back(std::move(load));
        }
    }
    const std::vector<double> fractions = balancedFractions(layers, std::get<double>(step.amount.value));
    for (size_t index = 0; index < layers.size(); ++index) {
        for (const size_t position : layers[index].weights) {
            amounts[position] = {fractions[index]};
        }
    }
    if (!fractions.empty()) {
        draft.notes.push_back(fmt::format("By their sensitivity, the layers lose from {:.0f}% to {:.0f}%.",
                                          100 * std::ranges::min(fractions), 100 * std::ranges::max(fractions)));
    }
    return amounts;
}

} // namespace ws
