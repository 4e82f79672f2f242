#pragma once

// The table of C functions that a compute module exports. No C++ type or exception crosses it.

#include <cstdint>

extern "C" {

/// Raise it with any change to this file.
constexpr int32_t wsComputeVersion = 1;

// NOLINTNEXTLINE(performance-enum-size): the width is part of the interface.
enum WsValueType : int32_t { WsFloat32, WsFloat16, WsBfloat16 };

struct WsNf4Chunk {
    const void* values; ///< Aligned for their type
    WsValueType type;
    int64_t count;
    int64_t blockSize; ///< A multiple of 32
    uint8_t* codes;    ///< Receives half a byte a value, rounded up
    float* absmax;     ///< Receives one scale a block
};

/// A queue on a device that holds one chunk at a time. Separate lanes overlap, and may be on any thread.
struct WsLane;

/// Functions return null, or a message that lives as long as the module.
struct WsComputeModule {
    int32_t version;
    const char* (*openLane)(int32_t device, WsLane** lane);
    void (*closeLane)(WsLane* lane);
    /// Copies the values and returns while the device works.
    const char* (*startNf4)(WsLane* lane, const WsNf4Chunk* chunk);
    /// Waits, then fills the outputs of the chunk that was started.
    const char* (*finishNf4)(WsLane* lane, const WsNf4Chunk* chunk);
};

__attribute__((visibility("default"))) const WsComputeModule* weightscopeComputeModule();
}
