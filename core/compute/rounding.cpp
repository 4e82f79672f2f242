#include "compute/rounding.h"

#include "compute/float_values.h"
#include "compute/ggml/encode.h"

namespace ws {

bool canBeSearched(std::span<const float> values) {
    return largestMagnitude({values.data(), WsFloat32, std::ssize(values)}, 0, std::ssize(values)) <
           ggml::magnitudeLimit;
}

} // namespace ws
