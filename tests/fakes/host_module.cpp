// A compute module that runs the CUDA kernels' grid and buffer layout on the host. FLAW breaks it on purpose.

#include "compute/cuda/grid.h"

#include <vector>

struct WsLane {
    std::vector<uint8_t> buffer;
};

namespace {

using namespace ws;

enum class Flaw : uint8_t { None, WrongCode, Fails, OldVersion };
constexpr Flaw flaw = Flaw::FLAW;

/// Backwards, since a GPU promises no order.
void launch(unsigned groups, const WsNf4Chunk& chunk, void (*kernel)(const WsNf4Chunk&, int64_t)) {
    for (unsigned group = groups; group-- > 0;) {
        for (unsigned thread = cuda::threadsPerGroup; thread-- > 0;) {
            kernel(chunk, cuda::itemOf(group, thread));
        }
    }
}

const char* openLane(int32_t /*device*/, WsLane** lane) {
    *lane = new WsLane;
    return nullptr;
}

void closeLane(WsLane* lane) {
    delete lane;
}

const char* startNf4(WsLane* lane, const WsNf4Chunk* chunk) {
    const cuda::BufferLayout layout(*chunk);
    lane->buffer = std::vector<uint8_t>(layout.totalBytes, 0xAB);
    memcpy(lane->buffer.data(), chunk->values, layout.valueBytes);
    const WsNf4Chunk placed = layout.place(*chunk, lane->buffer.data());
    launch(cuda::groupsFor(nf4BlockCount(placed)), placed, nf4ScaleBlock);
    launch(cuda::groupsFor(nf4ByteCount(placed)), placed, nf4PackByte);
    if (flaw == Flaw::WrongCode) {
        lane->buffer.back() ^= 1;
    }
    return flaw == Flaw::Fails ? "out of memory" : nullptr;
}

const char* finishNf4(WsLane* lane, const WsNf4Chunk* chunk) {
    cuda::BufferLayout(*chunk).copyOutputs(lane->buffer.data(), *chunk);
    return nullptr;
}

} // namespace

const WsComputeModule* weightscopeComputeModule() {
    static const WsComputeModule table{flaw == Flaw::OldVersion ? 0 : wsComputeVersion, openLane, closeLane, startNf4,
                                       finishNf4};
    return &table;
}
