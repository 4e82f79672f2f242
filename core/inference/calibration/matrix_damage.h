#pragma once

#include "inference/calibration/calibration.h"

namespace ws {

/// The KL divergence that each replacement alone causes at the output, by the weight's position.
///
/// A sublayer's replacements are taken to the output together, and share the result by how much each one alone changes
/// the layer's own output. A table that every layer reads a part of gets the sum over the layers.
std::map<size_t, double> measureMatrixDamage(Job& job, const CalibrationPtr& calibration,
                                             const std::map<size_t, TensorPtr>& replacements);

} // namespace ws
