// Moving between ggml's bit planes and codes of a byte each. Highway compiles this once for each target, hence the
// guard. The target of a single lane has no use for it, and runs the references.

#if defined(WS_CPU_GGML_CODES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WS_CPU_GGML_CODES_INL_H
#undef WS_CPU_GGML_CODES_INL_H
#else
#define WS_CPU_GGML_CODES_INL_H
#endif

#include "compute/cpu/load-inl.h"
#include "compute/ggml/encode.h"

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {

using ggml::Levels;
using ggml::Plane;
using Sixteen = hn::Full128<uint8_t>;

/// The bits of a plane that `bytes` has at `from`, moved to `to`.
template <int Mask, typename Tag>
HWY_INLINE hn::Vec<Tag> moveBits(Tag tag, hn::Vec<Tag> bytes, int from, int to) {
    // x86 cannot shift bytes, and the mask drops what crosses over from a neighbour.
    const auto pairs = hn::BitCast(hn::Repartition<uint16_t, Tag>(), bytes);
    const auto moved = from > to ? hn::ShiftRightSame(pairs, from - to) : hn::ShiftLeftSame(pairs, to - from);
    return hn::And(hn::BitCast(tag, moved), hn::Set(tag, static_cast<uint8_t>(Mask << to)));
}

template <int LowestBit, int Bits, int Stride, int Count>
HWY_INLINE void packPlane(const uint8_t* codes, Plane<Bits, Stride, Count>& plane) {
    if constexpr (Stride == 1) {
        static_assert(Bits == 1);
        for (int first = 0; first < Count; first += 16) {
            uint8_t bits[8];
            const auto isSet = hn::TestBit(hn::LoadU(Sixteen(), codes + first), hn::Set(Sixteen(), 1 << LowestBit));
            hn::StoreMaskBits(Sixteen(), isSet, bits);
            memcpy(plane.bytes + first / 8, bits, 2);
        }
    } else {
        constexpr int perByte = 8 / Bits;
        const hn::CappedTag<uint8_t, Stride> tag;
        for (int byte = 0; byte < Count / perByte; byte += static_cast<int>(hn::Lanes(tag))) {
            const int first = byte / Stride * Stride * perByte + byte % Stride;
            auto packed = hn::Zero(tag);
            for (int slot = 0; slot < perByte; ++slot) {
                const auto loaded = hn::LoadU(tag, &codes[first + slot * Stride]);
                packed = hn::Or(packed, moveBits<(1 << Bits) - 1>(tag, loaded, LowestBit, slot * Bits));
            }
            hn::StoreU(packed, tag, plane.bytes + byte);
        }
    }
}

template <typename Block>
HWY_INLINE void packCodes(const uint8_t* codes, Block& block) {
    packPlane<0>(codes, block.low);
    if constexpr (Block::hasHighBits) {
        packPlane<decltype(block.low)::bits>(codes, block.high);
    }
}

/// A plane's part of the sixteen codes from `first` on.
template <int LowestBit, int Bits, int Stride, int Count>
HWY_INLINE hn::Vec<Sixteen> unpackPlane(const Plane<Bits, Stride, Count>& plane, int first) {
    if constexpr (Stride == 1) {
        static_assert(Bits == 1);
        uint8_t bits[8]{};
        memcpy(bits, plane.bytes + first / 8, 2);
        return hn::IfThenElseZero(hn::LoadMaskBits(Sixteen(), bits), hn::Set(Sixteen(), 1 << LowestBit));
    } else {
        constexpr int perByte = 8 / Bits;
        const auto bytes = hn::LoadU(Sixteen(), &plane.bytes[first / (Stride * perByte) * Stride + first % Stride]);
        return moveBits<(1 << Bits) - 1>(Sixteen(), bytes, first / Stride % perByte * Bits, LowestBit);
    }
}

template <typename Block>
HWY_INLINE hn::Vec<Sixteen> unpackCodes(const Block& block, int first) {
    if constexpr (Block::hasHighBits) {
        return hn::Or(unpackPlane<0>(block.low, first), unpackPlane<decltype(block.low)::bits>(block.high, first));
    } else {
        return unpackPlane<0>(block.low, first);
    }
}

/// For values that fit. On x86, Highway's conversion spends several instructions on those that do not.
HWY_INLINE IntegerVector truncate(FloatVector values) {
#if HWY_TARGET == HWY_AVX2
    return {_mm256_cvttps_epi32(values.raw)};
#else
    return hn::ConvertTo(Integers(), values);
#endif
}

/// Whether all values are finite and below `ggml::magnitudeLimit`. `count` is a multiple of 32.
HWY_INLINE bool allBelowMagnitudeLimit(const float* values, int64_t count) {
    const IntegerVector mask = hn::Set(Integers(), floatMagnitudeMask);
    IntegerVector most = hn::Zero(Integers());
    for (int64_t index = 0; index < count; index += 2 * laneCount()) {
        const IntegerVector first = hn::BitCast(Integers(), hn::LoadU(Floats(), values + index));
        const IntegerVector second = hn::BitCast(Integers(), hn::LoadU(Floats(), values + index + laneCount()));
        most = hn::Max(most, hn::Max(hn::And(first, mask), hn::And(second, mask)));
    }
    return hn::AllTrue(Integers(), hn::Lt(most, hn::BitCast(Integers(), hn::Set(Floats(), ggml::magnitudeLimit))));
}

} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
