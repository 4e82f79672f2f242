#pragma once

#include "base/error.h"

#include <cstdint>

namespace ws {

/// Sizes come from files and from people, so their arithmetic must not wrap.
class SizeOverflow : public Error {
public:
    SizeOverflow() : Error("A size does not fit in 64 bits; check the numbers given.") {}
};

inline int64_t checkedAdd(int64_t a, int64_t b) {
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum)) {
        throw SizeOverflow();
    }
    return sum;
}

inline int64_t checkedMul(int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product)) {
        throw SizeOverflow();
    }
    return product;
}

constexpr int64_t ceilDiv(int64_t count, int64_t divisor) {
    return count / divisor + (count % divisor != 0 ? 1 : 0);
}

} // namespace ws
