#pragma once

#include "base/json.h"
#include "model/model.h"

namespace ws {

bool isCompressedTensors(const Packing& packing);

/// The `quantization_config` for a model whose packed weights all came from `packAsLinear`. Its schemes are those of
/// the presets W4A16, W8A16 and FP8_DYNAMIC.
Json compressedTensorsConfig(const Model& model);

/// transformers otherwise decodes the weights on the first call of the whole model. That is too late for `generate`,
/// which calls an encoder alone, and for the many classes whose initialization reads a layer's weight.
bool wantsDecodingOnLoad(const Model& model);

} // namespace ws
