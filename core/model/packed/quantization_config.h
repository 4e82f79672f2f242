#pragma once

#include "model/model.h"

namespace ws {

/// The positions of the newly packed weights that transformers would take for modules that it must skip. It matches
/// that list loosely: skipping "classifier" also skips "pre_classifier".
std::vector<size_t> packedButSkipped(const Model& model);

/// Makes the config's `quantization_config` describe the weights as they are now, or removes it.
void updateQuantizationConfig(Model& model);

} // namespace ws
