#pragma once

// How the NF4 kernels map onto a grid. It is plain C++, so that tests run the same indexing on the host.

#include "compute/nf4.h"

namespace ws::cuda {

constexpr unsigned threadsPerGroup = 256;

inline unsigned groupsFor(int64_t items) {
    return static_cast<unsigned>((items + threadsPerGroup - 1) / threadsPerGroup);
}

WS_HOST_DEVICE inline int64_t itemOf(unsigned group, unsigned thread) {
    return int64_t{group} * threadsPerGroup + thread;
}

/// One buffer holds a chunk's values, scales and codes. The outputs are adjacent, and come back in one copy.
struct BufferLayout {
    explicit BufferLayout(const WsNf4Chunk& chunk)
        : valueBytes(static_cast<size_t>(chunk.count * nf4ValueBytes(chunk))), absmaxAt((valueBytes + 255) / 256 * 256),
          codesAt(absmaxAt + static_cast<size_t>(nf4BlockCount(chunk)) * sizeof(float)),
          totalBytes(codesAt + static_cast<size_t>(nf4ByteCount(chunk))) {}

    /// `chunk` with its pointers moved into `buffer`.
    WsNf4Chunk place(WsNf4Chunk chunk, uint8_t* buffer) const {
        chunk.values = buffer;
        chunk.absmax = reinterpret_cast<float*>(buffer + absmaxAt);
        chunk.codes = buffer + codesAt;
        return chunk;
    }

    void copyOutputs(const uint8_t* buffer, const WsNf4Chunk& chunk) const {
        memcpy(chunk.absmax, buffer + absmaxAt, codesAt - absmaxAt);
        memcpy(chunk.codes, buffer + codesAt, totalBytes - codesAt);
    }

    size_t valueBytes;
    size_t absmaxAt;
    size_t codesAt;
    size_t totalBytes;
};

} // namespace ws::cuda
