#pragma once

// What quantizing for transformers and vLLM has in common: both swap whole linear layers for packed ones.

#include "edit/quantize/quantize_step.h"

namespace ws {

/// Whether the weight is the matrix of a linear layer that may be swapped. A mixture's router is not.
bool isSwappable(const Model& model, const Weight& weight);

/// transformers fuses the experts of a mixture into plain parameters.
bool isExpert(const Model& model, const Weight& weight);

/// The weights that the step selects among those that `canPack` accepts: by default all but the head. Tied ones are
/// left out, with a note.
std::vector<size_t> selectLayers(Draft& draft, const QuantizeStep& step, const WeightTest& canPack);

/// Fails if nothing was packed, and has the other parameters checked. Warns where layers could only be told by name.
void finishPacking(Draft& draft, const QuantizeStep& step);

} // namespace ws
