#include "analysis/statistics/change.h"

#include "analysis/statistics/reading.h"
#include "base/scratch.h"
#include "compute/cpu/kernels.h"
#include "compute/error_sums.h"

#include <cmath>
#include <cstring>

namespace ws {
namespace {

template <typename Number>
Change measureExactly(const Number* before, const Number* after, int64_t count) {
    Change change{count, std::count(after, after + count, Number{0})};
    for (int64_t index = 0; index < count; ++index) {
        if (std::isfinite(before[index]) && std::isfinite(after[index])) {
            const double difference = static_cast<double>(after[index]) - static_cast<double>(before[index]);
            change.squaredError += difference * difference;
        } else if (std::isfinite(before[index])) {
            ++change.overflowed;
        }
    }
    return change;
}

/// Squares of floats can leave float's range at either end.
bool isWithinRange(const WsErrorSums& errorSums) {
    return std::isfinite(errorSums.squares) && errorSums.squares >= 1e-30F;
}

Change measureFloats(const float* before, const float* after, int64_t count) {
    const WsErrorSums errorSums = cpu::errorSumsBetween(before, after, count);
    const bool isTrusted = isWithinRange(errorSums);
    const bool isCopy =
        before == after || (!isTrusted && std::memcmp(before, after, static_cast<size_t>(count) * sizeof(float)) == 0);
    Change change = isTrusted || isCopy ? Change{count, errorSums.zeros, isCopy ? 0 : errorSums.squares}
                                        : measureExactly(before, after, count);
    change.lostZeros = errorSums.lostZeros;
    return change;
}

const std::byte* at(const Values& values, int64_t index) {
    return values.data + index * bytesOf(values.dtype);
}

const float* floatsOf(const Values& values, Range piece, float* buffer) {
    if (values.dtype == DType::F32) {
        return reinterpret_cast<const float*>(at(values, piece.first));
    }
    cpu::toFloats(values.dtype, at(values, piece.first), piece.count, buffer);
    return buffer;
}

/// Adds up `measure(piece, firstBuffer, secondBuffer)`.
template <typename Number, typename Measure>
Change sumPieces(int64_t count, const Measure& measure) {
    const Scratch buffers(2 * pieceElements * int64_t{sizeof(Number)});
    Change total;
    for (int64_t first = 0; first < count; first += pieceElements) {
        total += measure(Range{first, std::min(pieceElements, count - first)}, buffers.data<Number>(),
                         buffers.data<Number>() + pieceElements);
    }
    return total;
}

} // namespace

double Change::rmse() const {
    return elements > 0 ? std::sqrt(squaredError / static_cast<double>(elements)) : 0;
}

Change& Change::operator+=(const Change& other) {
    elements += other.elements;
    zeros += other.zeros;
    squaredError += other.squaredError;
    overflowed += other.overflowed;
    lostZeros += other.lostZeros;
    return *this;
}

Change measureChange(const Values* before, const Values& after, int64_t count) {
    const Values& old = before != nullptr ? *before : after;
    if (fitsFloat(old.dtype) && fitsFloat(after.dtype)) {
        return sumPieces<float>(count, [&](Range piece, float* first, float* second) {
            const float* edited = floatsOf(after, piece, first);
            Change change =
                measureFloats(before != nullptr ? floatsOf(old, piece, second) : edited, edited, piece.count);
            change.lostZeros = 0;
            return change;
        });
    }
    return sumPieces<double>(count, [&](Range piece, double* first, double* second) {
        elementType(old.dtype).toDoubles(at(old, piece.first), piece.count, first);
        elementType(after.dtype).toDoubles(at(after, piece.first), piece.count, second);
        return measureExactly(first, second, piece.count);
    });
}

Change measureChange(const Values& before, const Values& unquantized,
                     const std::function<void(Range, float*)>& decodeAfter, const WsErrorSums* known, int64_t count) {
    static_assert(pieceElements == errorPieceElements);
    return sumPieces<float>(count, [&](Range piece, float* first, float* second) {
        if (known != nullptr && unquantized.data == before.data) {
            if (const WsErrorSums& errorSums = known[piece.first / pieceElements]; isWithinRange(errorSums)) {
                return Change{piece.count, errorSums.zeros, errorSums.squares, 0, errorSums.lostZeros};
            }
        }
        decodeAfter(piece, first);
        Change change = measureFloats(floatsOf(before, piece, second), first, piece.count);
        if (unquantized.data != before.data) {
            change.lostZeros =
                cpu::errorSumsBetween(floatsOf(unquantized, piece, second), first, piece.count).lostZeros;
        }
        return change;
    });
}

} // namespace ws
