#pragma once

// How much a model's output depends on each channel, head, expert or layer. README.md has the methods.

#include "inference/calibration/calibration.h"

namespace ws {

/// The model is run when a result is first needed. None depends on how much will be removed.
class UnitImportance {
public:
    enum class Units : uint8_t { Inputs, Experts, Layers };

    /// Runs of a matrix's inputs.
    struct Inputs {
        int64_t length = 1; ///< Of each run
        /// Those of a batch norm that follows, which scales the outputs. Null if none does.
        TensorPtr gains{};
        TensorPtr variances{};
    };

    /// `matrices`, by their positions in the model, are for `Units::Inputs`.
    UnitImportance(const CalibrationPtr& calibration, Units units, const std::map<size_t, Inputs>& matrices);

    const Key& key() const { return result_.key(); }
    /// `owner` is a matrix's position, or else a layer's number. Each unit gets the share of the output that is lost
    /// with it, once all of less importance have gone. A stack has its experts' in turn, and a layer has one value.
    std::vector<float> of(Job& job, size_t owner) const;

private:
    OnDemand<std::map<size_t, TensorPtr>> result_;
};

} // namespace ws
