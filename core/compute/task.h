#pragma once

// A task's sizes, and the task as each family of types sees it.

#include "compute/error_sums.h"
#include "compute/fp4.h"
#include "compute/ggml/blocks.h"
#include "compute/linear_codes.h"

namespace ws {

constexpr int64_t histogramBins = 1 << 16;
/// Enough to fill a GPU, and to make the cost of each call to it small.
constexpr int64_t gpuTaskElements = int64_t{1} << 21;
/// A histogram's task has up to this many values, since its table alone is as large as a chunk.
constexpr int64_t histogramTaskElements = int64_t{1} << 21;

WS_HOST_DEVICE inline int64_t partsOf(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

WS_HOST_DEVICE inline FloatValues valuesOf(const WsTask& task) {
    return {task.values, task.type, task.count};
}

WS_HOST_DEVICE inline Nf4Chunk fourBitChunkOf(const WsTask& task) {
    return {task.values, task.type, task.count, task.groupSize, task.codes, task.scales};
}

WS_HOST_DEVICE inline LinearGroups linearGroupsOf(const WsTask& task) {
    return {static_cast<LinearType>(task.variant), task.count, task.groupSize, task.skipped, task.scales};
}

WS_HOST_DEVICE inline LinearScaling linearScalingOf(const WsTask& task) {
    return {static_cast<LinearType>(task.variant), task.scaleType};
}

WS_HOST_DEVICE inline uint32_t histogramBinOf(const WsTask& task, int64_t index) {
    return task.type == WsFloat32 ? static_cast<const uint32_t*>(task.values)[index] >> 16
                                  : static_cast<const uint16_t*>(task.values)[index];
}

inline int64_t valueBytesOf(const WsTask& task) {
    return task.count * (task.type == WsFloat32 ? 4 : 2);
}

inline int64_t codeBytesOf(const WsTask& task) {
    int64_t bytes = nf4ByteCount(fourBitChunkOf(task));
    if (task.kernel == WsLinear) {
        bytes = linearCodeBytes(linearGroupsOf(task).type, task.count);
    } else if (task.kernel == WsHistogram) {
        bytes = histogramBins * int64_t{sizeof(uint32_t)};
    } else if (task.kernel == WsGgml) {
        ggml::withBlockType(static_cast<uint32_t>(task.variant),
                            [&](auto* block) { bytes = task.count / block->elements * int64_t{sizeof *block}; });
    }
    return bytes;
}

inline int64_t scaleCountOf(const WsTask& task) {
    return task.kernel == WsGgml || task.kernel == WsHistogram ? 0 : partsOf(task.skipped + task.count, task.groupSize);
}

inline int64_t errorPieceCount(const WsTask& task) {
    return task.kernel == WsHistogram ? 0 : partsOf(task.count, errorPieceElements);
}

} // namespace ws
