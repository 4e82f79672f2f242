#pragma once

#include "compute/module_api.h"
#include "tensor/float_bits.h"

namespace ws {

// The values that a task takes, as the scalar references read them.

struct FloatValues {
    const void* data; ///< Aligned for their type
    WsValueType type;
    int64_t count;
};

WS_HOST_DEVICE inline float valueAt(const FloatValues& values, int64_t index) {
    if (values.type == WsFloat32) {
        return static_cast<const float*>(values.data)[index];
    }
    const uint16_t bits = static_cast<const uint16_t*>(values.data)[index];
    return values.type == WsFloat16 ? float16ToFloat(bits) : bfloat16ToFloat(bits);
}

/// Bits are compared, by which NaN is largest, so the result is finite only if all values are.
WS_HOST_DEVICE inline float largestMagnitude(const FloatValues& values, int64_t first, int64_t end) {
    uint32_t largest = 0;
    for (int64_t index = first; index < end; ++index) {
        const uint32_t magnitude = bitsOfFloat(valueAt(values, index)) & floatMagnitudeMask;
        largest = magnitude > largest ? magnitude : largest;
    }
    return floatFromBits(largest);
}

} // namespace ws
