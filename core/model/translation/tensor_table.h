#pragma once

// The tensors of the decoders that are translated, under their names in each format.

#include "model/translation/decoder.h"

namespace ws {

struct DecoderTensor {
    std::string ggml;
    std::string meta;
    std::string transformers;
    Part part;
    std::vector<JoinedAxes> dimensions; ///< Outputs by inputs
    bool isConv1d;                      ///< transformers holds it as inputs by outputs
    /// Meta and llama.cpp rotate neighbouring pairs of its heads' rows, and transformers their two halves.
    bool pairsRows;

    /// Outputs by inputs.
    Shape shapeIn(const Decoder& decoder) const;
};

/// A model saved without its head has no "model." or "transformer." before its names.
std::string withoutBase(const std::string& name);
/// What older versions of transformers saved and now work out, and what training or packing left.
bool isLeftOver(const Weight& weight);
/// Meta's or GGUF's, which transformers works out from the config.
bool isRotaryTable(const Weight& weight);

/// Refuses a weight of another shape than its description's, or that is no plain float.
void requireFit(const Weight& weight, const DecoderTensor& tensor, const Decoder& decoder, bool isTransposed);

/// Every tensor of a model with this config.
std::vector<DecoderTensor> decoderTensors(const Json& config, bool hasHead);

/// Empty if the family is not translated, or has no such tensor.
std::string transformersNameOf(std::string_view type, const std::string& ggmlName);

TensorPtr withHalvesApart(const TensorPtr& tensor, int64_t headSize);
TensorPtr withRowsPaired(const TensorPtr& tensor, int64_t headSize);

} // namespace ws
