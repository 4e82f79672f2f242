#pragma once

#include "formats/onnx/graph.h"

namespace ws::onnx {

/// A constant that holds codes, as the operator that uses it reads them.
struct QuantizedWeight {
    std::string type;
    Shape shape;
    TensorPtr values;             ///< Null if its parts do not fit together, or the layout is not known
    std::vector<size_t> sideData; ///< Its scales and zero points, among the constants
};

/// By the position of the codes.
std::map<size_t, QuantizedWeight> findQuantizedWeights(const Graph& graph);

} // namespace ws::onnx
