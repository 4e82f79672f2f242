#pragma once

#include "model/translation/tensor_table.h"

namespace ws {

/// How a place's values differ in a GGUF, or in Meta's format, from those in transformers.
class LayoutChange {
public:
    /// `queryFactor` is what the layer's attention scores must be multiplied by for llama.cpp to get them right.
    LayoutChange(const Architecture& architecture, const TensorPlace& place, const TensorRow& row, double queryFactor);

    TensorPtr fromTransformers(TensorPtr tensor) const;
    TensorPtr toTransformers(TensorPtr tensor) const;

private:
    enum class Values : uint8_t { Same, PlusOne, NegativeExponential };

    void findScaling(const Architecture& architecture, const TensorPlace& place, double queryFactor);
    TensorPtr reorder(TensorPtr tensor, const std::vector<int64_t>& order) const;
    TensorPtr change(TensorPtr tensor, bool isInverse) const;

    std::vector<int64_t> order_; ///< For each of the GGUF's rows, transformers' own. Empty if they are the same.
    bool ordersColumns_ = false;
    Values values_ = Values::Same;
    double factor_ = 1;
    int64_t scaledRows_ = 0; ///< How many of the first rows get the factor. 0 for all.
};

} // namespace ws
