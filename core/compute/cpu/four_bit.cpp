#include "compute/cpu/kernels.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/four_bit.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

/// The bounds that a binary search tests at one depth: entry `n` is for the `n`th part of the range.
constexpr std::array<float, 16> boundsAtStep(int step) {
    std::array<float, 16> bounds{};
    for (int part = 0; 2 * step * part < nf4LevelCount; ++part) {
        bounds[static_cast<size_t>(part)] = nf4UpperBound(2 * step * part + step - 1);
    }
    return bounds;
}

template <int Step>
HWY_INLINE IntegerVector refineCode(FloatVector scaled, IntegerVector part) {
    static constexpr std::array<float, 16> bounds = boundsAtStep(Step);
    const auto bound = hn::TableLookupLanes(hn::LoadU(Floats(), bounds.data()), hn::IndicesFromVec(Floats(), part));
    const IntegerVector lower = hn::Add(part, part);
    return hn::IfThenElse(hn::RebindMask(Integers(), hn::Gt(scaled, bound)), hn::Add(lower, hn::Set(Integers(), 1)),
                          lower);
}

HWY_INLINE IntegerVector oneIfAbove(FloatVector scaled, float bound) {
    return hn::IfThenElseZero(hn::RebindMask(Integers(), hn::Gt(scaled, hn::Set(Floats(), bound))),
                              hn::Set(Integers(), 1));
}

HWY_INLINE IntegerVector codesOf(FloatVector scaled) {
    // The search's last table has eight entries, and must fit a vector.
    if (laneCount() >= 8) {
        return refineCode<1>(scaled,
                             refineCode<2>(scaled, refineCode<4>(scaled, oneIfAbove(scaled, nf4UpperBound(7)))));
    }
    IntegerVector code = hn::Zero(Integers());
    for (int bound = 0; bound < nf4LevelCount - 1; ++bound) {
        code = hn::Add(code, oneIfAbove(scaled, nf4UpperBound(bound)));
    }
    return code;
}

template <WsValueType Type>
HWY_INLINE float absmaxOf(const void* values, int64_t first, int64_t end) {
    IntegerVector largest = hn::Zero(Integers());
    for (int64_t index = first; index < end; index += 2 * laneCount()) {
        FloatVector even;
        FloatVector odd;
        loadPairs<Type>(values, index, even, odd);
        largest =
            hn::Max(largest, hn::Max(hn::BitCast(Integers(), hn::Abs(even)), hn::BitCast(Integers(), hn::Abs(odd))));
    }
    return hn::GetLane(hn::BitCast(Floats(), hn::MaxOfLanes(Integers(), largest)));
}

template <WsValueType Type>
void encodeWholeBlocks(const WsNf4Chunk chunk, int64_t blocks) {
    // Scales come first for a group of blocks, so that no block waits for its own reduction.
    constexpr int64_t groupBlocks = 32;
    for (int64_t group = 0; group < blocks; group += groupBlocks) {
        const int64_t groupEnd = std::min(blocks, group + groupBlocks);
        for (int64_t block = group; block < groupEnd; ++block) {
            chunk.absmax[block] = absmaxOf<Type>(chunk.values, block * chunk.blockSize, (block + 1) * chunk.blockSize);
        }
        for (int64_t block = group; block < groupEnd; ++block) {
            const FloatVector reciprocal = hn::Set(Floats(), 1.0F / nf4Divisor(chunk.absmax[block]));
            const int64_t end = (block + 1) * chunk.blockSize;
            for (int64_t index = block * chunk.blockSize; index < end; index += 2 * laneCount()) {
                FloatVector even;
                FloatVector odd;
                loadPairs<Type>(chunk.values, index, even, odd);
                const IntegerVector packed =
                    hn::Or(hn::ShiftLeft<4>(codesOf(hn::Mul(even, reciprocal))), codesOf(hn::Mul(odd, reciprocal)));
                hn::StoreU(hn::DemoteTo(Bytes(), packed), Bytes(), chunk.codes + (index >> 1));
            }
        }
    }
}

HWY_INLINE FloatVector levelsOf(const float* levels, IntegerVector codes) {
    const Floats d;
    if (laneCount() == 16) {
        return hn::TableLookupLanes(hn::LoadU(d, levels), hn::IndicesFromVec(d, codes));
    }
    if (laneCount() == 8) {
        const auto lane = hn::IndicesFromVec(d, hn::And(codes, hn::Set(Integers(), 7)));
        return hn::IfThenElse(hn::RebindMask(d, hn::Gt(codes, hn::Set(Integers(), 7))),
                              hn::TableLookupLanes(hn::LoadU(d, levels + 8), lane),
                              hn::TableLookupLanes(hn::LoadU(d, levels), lane));
    }
    return hn::GatherIndex(d, levels, codes);
}

void encodeNf4Kernel(const WsNf4Chunk& chunk) {
    const int64_t wholeBlocks = chunk.count / chunk.blockSize;
    if (chunk.type == WsFloat32) {
        encodeWholeBlocks<WsFloat32>(chunk, wholeBlocks);
    } else if (chunk.type == WsFloat16) {
        encodeWholeBlocks<WsFloat16>(chunk, wholeBlocks);
    } else {
        encodeWholeBlocks<WsBfloat16>(chunk, wholeBlocks);
    }
    encodeNf4Reference(chunk, wholeBlocks);
}

void decode4BitKernel(const Packed4Bit packed, float* out) {
    const int64_t wholeBlocks = packed.blockSize % (2 * laneCount()) == 0 ? packed.count / packed.blockSize : 0;
    for (int64_t block = 0; block < wholeBlocks; ++block) {
        const FloatVector scale = hn::Set(Floats(), packed.absmax[block]);
        const int64_t end = (block + 1) * packed.blockSize;
        for (int64_t index = block * packed.blockSize; index < end; index += 2 * laneCount()) {
            const IntegerVector pairs = hn::PromoteTo(Integers(), hn::LoadU(Bytes(), packed.codes + (index >> 1)));
            const FloatVector even = levelsOf(packed.levels, hn::ShiftRight<4>(pairs));
            const FloatVector odd = levelsOf(packed.levels, hn::And(pairs, hn::Set(Integers(), 0xF)));
            hn::StoreInterleaved2(hn::Mul(even, scale), hn::Mul(odd, scale), Floats(), out + index);
        }
    }
    decode4BitReference(packed, out, wholeBlocks * packed.blockSize);
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(encodeNf4Kernel);
HWY_EXPORT(decode4BitKernel);

void encodeNf4(const WsNf4Chunk& chunk) {
    HWY_DYNAMIC_DISPATCH(encodeNf4Kernel)(chunk);
}

void decode4Bit(const Packed4Bit& packed, float* out) {
    HWY_DYNAMIC_DISPATCH(decode4BitKernel)(packed, out);
}

} // namespace ws::cpu
#endif
