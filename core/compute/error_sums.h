#pragma once

// The squared error of a piece of values. Sums of floats depend on their order, so there is one order for every
// instruction set and for the GPU: value n goes to lane n modulo 32, and the lanes are folded in halves. This is the
// scalar reference.

#include "compute/module_api.h"
#include "tensor/float_bits.h"

namespace ws {

constexpr int errorLanes = 32;
/// A task has one `WsErrorSums` for this many values.
constexpr int64_t errorPieceElements = 4096;

WS_HOST_DEVICE inline void addError(WsErrorSums& lane, float before, float after) {
    lane.squares += (before - after) * (before - after);
    lane.zeros += after == 0 ? 1 : 0;
    lane.lostZeros += before == 0 && after != 0 ? 1 : 0;
}

/// Overwrites `squares`.
WS_HOST_DEVICE inline float foldSquares(float* squares) {
    for (int half = errorLanes / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; ++lane) {
            squares[lane] += squares[lane + half];
        }
    }
    return squares[0];
}

WS_HOST_DEVICE inline WsErrorSums foldErrorSums(const WsErrorSums* lanes) {
    WsErrorSums total{};
    float squares[errorLanes];
    for (int lane = 0; lane < errorLanes; ++lane) {
        squares[lane] = lanes[lane].squares;
        total.zeros += lanes[lane].zeros;
        total.lostZeros += lanes[lane].lostZeros;
    }
    total.squares = foldSquares(squares);
    return total;
}

} // namespace ws
