#pragma once

// The size and error of a model in each quantization type, to help choose one.

#include "edit/quantize/types.h"
#include "export/plan.h"

namespace ws {

/// The types to compare, without those that are only another name for one, or that need calibration.
std::vector<const QuantizationType*> distinctQuantizationTypes();

/// `step` with another type, and without the options that this type lacks.
QuantizeStep withType(QuantizeStep step, const QuantizationType& type);

/// A new step, with error feedback where the model can be calibrated.
QuantizeStep bestQuantizeStep(Job& job, const Model& model);

/// The recipe with its quantization step of that type, switched on if need be. If it has none, `step` is added.
Recipe withQuantization(Recipe recipe, const QuantizationType& type, QuantizeStep step = {});

/// Matches just this weight of the plan in the recipe's quantization step, whatever its type.
std::string globWithin(const Recipe& recipe, const ExportPlan& plan, size_t weight);

struct Cost {
    std::string refusal; ///< Why the model cannot have this type. Empty if it can.
    int64_t bytes = 0;   ///< Exact, also in an estimate
    double bitsPerWeight = 0;
    double rmse = 0; ///< Over all parameters, so that types which take different tensors compare
    bool isEstimate = false;
};

Cost costOf(Job& job, const Model& source, Recipe recipe, bool isEstimate);

/// As it is written, scales included.
double bitsOf(const Weight& weight);

/// "q5_0", or after a fall-back "q5_0, not q4_k"
std::string typeWithFallBack(const Weight& weight);

/// Over all parameters, with scales and whatever is left unquantized.
double bitsPerParameter(const Model& edited);

} // namespace ws
