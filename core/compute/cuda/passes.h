#pragma once

// Which passes each task takes, and how many threads each has.

#include "compute/cuda/layout.h"

namespace ws::cuda {

/// Small, so that the few hundred blocks of a chunk still spread over several multiprocessors.
constexpr unsigned threadsPerGroup = 64;

template <Pass Run>
__global__ void forEachItem(Placed task, int64_t items) {
    const int64_t item = int64_t{blockIdx.x} * threadsPerGroup + threadIdx.x;
    if (item < items) {
        Run(task, item);
    }
}

/// Queues the passes over one task, up to the first that does not start.
class Passes {
public:
    Passes(const Placed& task, cudaStream_t stream) : task_(task), stream_(stream) {}

    cudaError_t queue() {
        if (task_.kernel == WsNf4) {
            encodeFourBit<false>();
        } else if (task_.kernel == WsFp4) {
            encodeFourBit<true>();
        } else if (task_.kernel == WsLinear) {
            encodeLinear();
        } else if (task_.kernel == WsHistogram) {
            launch<countValue>(task_.count);
        } else {
            ggml::withBlockType(static_cast<uint32_t>(task_.variant), [this](auto* type) { this->encodeBlocks(type); });
        }
        return status_;
    }

private:
    template <Pass Run>
    void launch(int64_t items) {
        if (status_ != cudaSuccess || items == 0) {
            return;
        }
        cudaLaunchConfig_t config{};
        config.gridDim = dim3(static_cast<unsigned>(partsOf(items, threadsPerGroup)));
        config.blockDim = dim3(threadsPerGroup);
        config.stream = stream_;
        status_ = cudaLaunchKernelEx(&config, forEachItem<Run>, task_, items);
    }

    template <float (*Decoded)(const Placed&, int64_t)>
    void measure() {
        if (task_.errorSums != nullptr) {
            launch<sumErrorLane<Decoded>>(errorPieceCount(task_) * errorLanes);
            launch<foldErrorPiece>(errorPieceCount(task_));
        }
    }

    template <bool IsFp4>
    void encodeFourBit() {
        launch<scaleFourBitBlock>(scaleCountOf(task_));
        launch<packFourBitByte<IsFp4>>(codeBytesOf(task_));
        measure<fourBitElement<IsFp4>>();
    }

    void encodeLinear() {
        if (task_.maxima == nullptr) {
            launch<findStripMaximum>(scaleCountOf(task_) * partsOf(task_.groupSize, stripElements));
        }
        launch<scaleLinearGroup>(scaleCountOf(task_));
        launch<packLinearByte>(codeBytesOf(task_));
        measure<linearElementOf>();
    }

    template <typename Block>
    void encodeBlocks(const Block* /*type*/) {
        static_assert(Block::group >= Layout::smallestGgmlGroup);
        if constexpr (Block::isSearched) {
            launch<searchGroup<Block>>(task_.count / Block::group);
        }
        launch<packBlock<Block>>(task_.count / Block::elements);
        measure<blockElement<Block>>();
    }

    Placed task_;
    cudaStream_t stream_;
    cudaError_t status_ = cudaSuccess;
};

} // namespace ws::cuda
