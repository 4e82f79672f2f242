#pragma once

#include "model/packed/comfy.h"

#include <set>

namespace ws {

/// What a model's configs say of its quantization. Shapes settle most things, and these the rest.
struct QuantizationSettings {
    Json config;        ///< The `quantization_config`, or an empty object
    std::string method; ///< Its `quant_method`. Empty if there is none.
    /// The type that the model computes in, if it is stated.
    std::optional<DType> modelType{};
    /// Every group or block size that is named for any layer, down the rows and along them.
    std::set<int64_t> rowGroups{};
    std::set<int64_t> columnGroups{};
    std::set<int64_t> bitWidths{};
    /// The model's vocabulary size and widths, which a scheme may have padded.
    std::set<int64_t> statedWidths{};
    bool namesMxfp8 = false;
    /// Filled in only while weights are assembled, since it takes the tensors.
    std::map<std::string, ComfyLayer> comfyLayers{};

    static QuantizationSettings of(const Model& model);

    /// The name of a quantization whose tensors would be misread as those of a known scheme. Empty if none.
    std::string foreignMethod() const;
};

/// The safetensors metadata key under which a lone file keeps its `quantization_config`.
inline constexpr const char* quantizationMetadataKey = "weightscope.quantization";

} // namespace ws
