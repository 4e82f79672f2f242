#pragma once

// What one thread does in each pass over a task, whose pointers are the device's. The arithmetic is the scalar
// reference's own, and threads share results only through integer atomics, so no order among them changes a bit.

#include "compute/ggml/encode.h"
#include "compute/task.h"

#include <cuda_runtime.h>

namespace ws::cuda {

/// A task on the device, with the memory that its passes hand on.
struct Placed : WsTask {
    uint32_t* refused; ///< Starts at 0
    uint32_t* largest; ///< The bits of each linear group's largest magnitude. They start at 0.
    ggml::Grid* grids; ///< What the search found for each group
    WsErrorSums* lanes;
};

using Pass = void (*)(const Placed& task, int64_t item);

__device__ inline void scaleFourBitBlock(const Placed& task, int64_t block) {
    nf4ScaleBlock(fourBitChunkOf(task), block);
}

template <bool IsFp4>
__device__ void packFourBitByte(const Placed& task, int64_t byte) {
    if constexpr (IsFp4) {
        nf4PackByte<fp4Code>(fourBitChunkOf(task), byte);
    } else {
        nf4PackByte<nf4Code>(fourBitChunkOf(task), byte);
    }
}

template <bool IsFp4>
__device__ float fourBitElement(const Placed& task, int64_t index) {
    const int code = fourBitCodeAt(task.codes, index);
    return (IsFp4 ? fp4Level(code) : nf4Level(code)) * task.scales[index / task.groupSize];
}

/// A group can be a whole row, which is too much for one thread.
constexpr int64_t stripElements = 32;

__device__ inline void findStripMaximum(const Placed& task, int64_t strip) {
    const int64_t perGroup = partsOf(task.groupSize, stripElements);
    const int64_t group = strip / perGroup;
    const int64_t first = group * task.groupSize + strip % perGroup * stripElements;
    const int64_t groupEnd = (group + 1) * task.groupSize < task.count ? (group + 1) * task.groupSize : task.count;
    const int64_t end = first + stripElements < groupEnd ? first + stripElements : groupEnd;
    atomicMax(task.largest + group, bitsOfFloat(largestMagnitude(valuesOf(task), first, end)));
}

__device__ inline void scaleLinearGroup(const Placed& task, int64_t group) {
    const float maximum = task.maxima != nullptr ? task.maxima[group] : floatFromBits(task.largest[group]);
    task.scales[group] = linearScalingOf(task).scaleFor(maximum);
    if (!linearScalingOf(task).holds(maximum)) {
        atomicMax(task.refused, 1U);
    }
}

__device__ inline void packLinearByte(const Placed& task, int64_t byte) {
    task.codes[byte] = *task.refused == 0 ? linearByte(linearGroupsOf(task), valuesOf(task), byte) : 0;
}

__device__ inline float linearElementOf(const Placed& task, int64_t index) {
    return linearElement(linearGroupsOf(task), task.codes, index);
}

template <int Count>
struct Widened {
    __device__ Widened(const Placed& task, int64_t part) {
        for (int index = 0; index < Count; ++index) {
            values[index] = valueAt(valuesOf(task), part * Count + index);
        }
    }

    float values[Count];
};

/// The search is nearly all of the work, so each group has a thread.
template <typename Block>
__device__ void searchGroup(const Placed& task, int64_t group) {
    task.grids[group] = ggml::searchGrid<Block>(Widened<Block::group>(task, group).values);
}

template <typename Block>
__device__ void packBlock(const Placed& task, int64_t index) {
    Block& block = reinterpret_cast<Block*>(task.codes)[index];
    const auto foundGrid = [&](int group) { return task.grids[index * Block::groups + group]; };
    if (!ggml::encodeBlock(Widened<Block::elements>(task, index).values, block, foundGrid)) {
        atomicMax(task.refused, 1U);
    }
}

template <typename Block>
__device__ float blockElement(const Placed& task, int64_t index) {
    const Block& block = reinterpret_cast<const Block*>(task.codes)[index / Block::elements];
    const auto within = static_cast<int>(index % Block::elements);
    return ggml::valueOfCode<Block>(block.grid(within / Block::group), ggml::codeAt(block, within));
}

template <float (*Decoded)(const Placed&, int64_t)>
__device__ void sumErrorLane(const Placed& task, int64_t lane) {
    const int64_t first = lane / errorLanes * errorPieceElements;
    const int64_t end = first + errorPieceElements < task.count ? first + errorPieceElements : task.count;
    WsErrorSums sums{};
    for (int64_t index = first + lane % errorLanes; index < end; index += errorLanes) {
        addError(sums, valueAt(valuesOf(task), index), Decoded(task, index));
    }
    task.lanes[lane] = sums;
}

__device__ inline void foldErrorPiece(const Placed& task, int64_t piece) {
    task.errorSums[piece] = foldErrorSums(task.lanes + piece * errorLanes);
}

__device__ inline void countValue(const Placed& task, int64_t index) {
    atomicAdd(reinterpret_cast<uint32_t*>(task.codes) + histogramBinOf(task, index), 1U);
}

} // namespace ws::cuda
