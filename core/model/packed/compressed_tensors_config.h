#pragma once

#include "base/json.h"
#include "model/model.h"

namespace ws {

bool isCompressedTensors(const Packing& packing);

/// The `quantization_config` for a model whose packed weights all came from `packAsLinear`. Its schemes are those of
/// the presets W4A16, W8A16 and FP8_DYNAMIC.
Json compressedTensorsConfig(const Model& model);

/// Whether transformers must decode the weights while it loads them. It otherwise does so on the first call of the
/// whole model, which is too late for `generate` with an encoder, and for classes whose initialization reads a weight.
bool wantsDecodingOnLoad(const Model& model);

} // namespace ws
