#pragma once

// The table of C functions that a compute module exports. No C++ type or exception crosses it.

#include <cstdint>

extern "C" {

/// Raise it with any change to this file, or to what a task's fields mean.
constexpr int32_t wsComputeVersion = 2;

// NOLINTBEGIN(performance-enum-size): the widths are part of the interface.
enum WsValueType : int32_t { WsFloat32, WsFloat16, WsBfloat16 };

enum WsKernel : int32_t {
    WsNf4,
    WsFp4,
    WsLinear,    ///< `variant` is a `LinearType`
    WsGgml,      ///< `variant` is ggml's id, and the values are whole blocks
    WsHistogram, ///< `codes` receives a 32-bit count for each pattern of the values' top 16 bits
};
// NOLINTEND(performance-enum-size)

/// How one piece of values differs from what its codes decode to.
struct WsErrorSums {
    float squares;
    int32_t zeros;     ///< Among the decoded values
    int32_t lostZeros; ///< Zeros that decode to something else
};

/// One chunk of work. compute/task.h gives the sizes of its arrays.
struct WsTask {
    WsKernel kernel;
    int32_t variant;
    int64_t groupSize; ///< How many values share a scale. For NF4 and FP4, a multiple of 32.
    WsValueType type;
    WsValueType scaleType; ///< What WsLinear rounds its scales to
    int64_t count;
    const void* values; ///< Aligned for their type
    uint8_t* codes;
    float* scales;
    WsErrorSums* errorSums; ///< Null if the error is not wanted
    /// For WsLinear with groups longer than a chunk: their largest magnitudes, and how much of the first came before.
    const float* maxima;
    int64_t skipped;
};

/// A queue on a device that holds one task at a time. Separate lanes overlap, and may be on any thread.
struct WsLane;

/// Functions return null, or a message that lives as long as the module.
struct WsComputeModule {
    int32_t version;
    int32_t oldestCapability; ///< 75 for 7.5
    const char* (*openLane)(int32_t device, WsLane** lane);
    void (*closeLane)(WsLane* lane);
    /// Writes the task's outputs only if it succeeds. `fits` is as `TaskResult` has it.
    const char* (*run)(WsLane* lane, const WsTask* task, bool* fits);
};

__attribute__((visibility("default"))) const WsComputeModule* weightscopeComputeModule();
}
