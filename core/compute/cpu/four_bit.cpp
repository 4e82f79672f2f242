#include "compute/cpu/four_bit.h"

#include "compute/cpu/kernels.h"

#include <array>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/four_bit.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/load-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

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

using UpperBound = float (*)(int rank);

/// The bounds that a binary search tests at one depth: entry `n` is for the `n`th part of the range.
constexpr std::array<float, 16> boundsAtStep(UpperBound upperBound, int step) {
    std::array<float, 16> bounds{};
    for (int part = 0; 2 * step * part < nf4LevelCount; ++part) {
        bounds[static_cast<size_t>(part)] = upperBound(2 * step * part + step - 1);
    }
    return bounds;
}

template <UpperBound Bound, int Step>
HWY_INLINE IntegerVector refineRank(FloatVector scaled, IntegerVector part) {
    static constexpr std::array<float, 16> bounds = boundsAtStep(Bound, Step);
    const auto bound = hn::TableLookupLanes(hn::LoadU(Floats(), bounds.data()), hn::IndicesFromVec(Floats(), part));
    // A true comparison is -1.
    return hn::Sub(hn::Add(part, part), hn::BitCast(Integers(), hn::VecFromMask(Floats(), hn::Gt(scaled, bound))));
}

HWY_INLINE IntegerVector oneIfAbove(FloatVector scaled, float bound) {
    return hn::IfThenElseZero(hn::RebindMask(Integers(), hn::Gt(scaled, hn::Set(Floats(), bound))),
                              hn::Set(Integers(), 1));
}

template <UpperBound Bound>
HWY_INLINE IntegerVector ranksOf(FloatVector scaled) {
    // The search's last table has eight entries, and must fit a vector.
    if (laneCount() >= 8) {
        const IntegerVector half = oneIfAbove(scaled, Bound(7));
        return refineRank<Bound, 1>(scaled, refineRank<Bound, 2>(scaled, refineRank<Bound, 4>(scaled, half)));
    }
    IntegerVector rank = hn::Zero(Integers());
    for (int bound = 0; bound < nf4LevelCount - 1; ++bound) {
        rank = hn::Add(rank, oneIfAbove(scaled, Bound(bound)));
    }
    return rank;
}

template <bool IsFp4>
HWY_INLINE IntegerVector codesOf(FloatVector scaled) {
    if constexpr (IsFp4) {
        // The codes pass through the table of floats as bits.
        static constexpr auto codes = [] {
            std::array<float, nf4LevelCount> table{};
            for (int rank = 0; rank < nf4LevelCount; ++rank) {
                table[static_cast<size_t>(rank)] = std::bit_cast<float>(fp4CodeOfRank(rank));
            }
            return table;
        }();
        return hn::BitCast(Integers(), levelsOf(codes.data(), ranksOf<fp4UpperBound>(scaled)));
    } else {
        return ranksOf<nf4UpperBound>(scaled);
    }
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

template <bool IsFp4, WsValueType Type>
void encodeWholeBlocks(const Nf4Chunk chunk, int64_t blocks) {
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
                const IntegerVector packed = hn::Or(hn::ShiftLeft<4>(codesOf<IsFp4>(hn::Mul(even, reciprocal))),
                                                    codesOf<IsFp4>(hn::Mul(odd, reciprocal)));
                hn::StoreU(hn::DemoteTo(Bytes(), packed), Bytes(), chunk.codes + (index >> 1));
            }
        }
    }
}

/// Returns how many blocks it encoded: all but a short one.
template <bool IsFp4>
int64_t encodeBlocks(const Nf4Chunk& chunk) {
    const int64_t wholeBlocks = chunk.count / chunk.blockSize;
    if (chunk.type == WsFloat32) {
        encodeWholeBlocks<IsFp4, WsFloat32>(chunk, wholeBlocks);
    } else if (chunk.type == WsFloat16) {
        encodeWholeBlocks<IsFp4, WsFloat16>(chunk, wholeBlocks);
    } else {
        encodeWholeBlocks<IsFp4, WsBfloat16>(chunk, wholeBlocks);
    }
    return wholeBlocks;
}

void encodeNf4Kernel(const Nf4Chunk& chunk) {
    encodeNf4Reference(chunk, encodeBlocks<false>(chunk));
}

void encodeFp4Kernel(const Nf4Chunk& chunk) {
    encodeFp4Reference(chunk, encodeBlocks<true>(chunk));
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

NestedBlock encodeNestedKernel(const float* scales, int64_t count, float offset, uint8_t* codes) {
    const Floats d;
    const int64_t whole = count - count % laneCount();
    const FloatVector mean = hn::Set(d, offset);
    FloatVector largest = hn::Set(d, nestedAbsmax(scales + whole, count - whole, offset));
    for (int64_t index = 0; index < whole; index += laneCount()) {
        largest = hn::Max(largest, hn::Abs(hn::Sub(hn::LoadU(d, scales + index), mean)));
    }
    const NestedBlock block{nestedLevels(), hn::GetLane(hn::MaxOfLanes(d, largest)), offset};
    std::array<float, nestedLevelCount - 1> bounds;
    for (size_t code = 0; code < bounds.size(); ++code) {
        bounds[code] = (block.levels[code] + block.levels[code + 1]) / 2;
    }
    const FloatVector reciprocal = hn::Set(d, 1.0F / nf4Divisor(block.absmax));
    for (int64_t index = 0; index < whole; index += laneCount()) {
        const FloatVector scaled = hn::Mul(hn::Sub(hn::LoadU(d, scales + index), mean), reciprocal);
        IntegerVector code = hn::Zero(Integers());
        for (int step = nestedLevelCount / 2; step > 0; step /= 2) {
            const auto isAbove = hn::Gt(scaled, hn::GatherIndex(d, bounds.data() + step - 1, code));
            code = hn::Add(code, hn::IfThenElseZero(hn::RebindMask(Integers(), isAbove), hn::Set(Integers(), step)));
        }
        hn::StoreU(hn::DemoteTo(Bytes(), code), Bytes(), codes + index);
    }
    for (int64_t index = whole; index < count; ++index) {
        codes[index] = nestedCode(block, scales[index]);
    }
    return block;
}

void decodeNestedKernel(const NestedBlock block, const uint8_t* codes, int64_t count, float* scales) {
    const Floats d;
    int64_t index = 0;
    for (; index + laneCount() <= count; index += laneCount()) {
        const FloatVector levels =
            hn::GatherIndex(d, block.levels, hn::PromoteTo(Integers(), hn::LoadU(Bytes(), codes + index)));
        hn::StoreU(hn::Add(hn::Mul(levels, hn::Set(d, block.absmax)), hn::Set(d, block.offset)), d, scales + index);
    }
    for (; index < count; ++index) {
        scales[index] = nestedScale(block, codes[index]);
    }
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(encodeNf4Kernel);
HWY_EXPORT(encodeFp4Kernel);
HWY_EXPORT(decode4BitKernel);
HWY_EXPORT(encodeNestedKernel);
HWY_EXPORT(decodeNestedKernel);

void encodeNf4(const Nf4Chunk& chunk) {
    HWY_DYNAMIC_DISPATCH(encodeNf4Kernel)(chunk);
}

void decode4Bit(const Packed4Bit& packed, float* out) {
    HWY_DYNAMIC_DISPATCH(decode4BitKernel)(packed, out);
}

void encodeFp4(const Nf4Chunk& chunk) {
    HWY_DYNAMIC_DISPATCH(encodeFp4Kernel)(chunk);
}

NestedBlock encodeNestedScales(const float* scales, int64_t count, float offset, uint8_t* codes) {
    return HWY_DYNAMIC_DISPATCH(encodeNestedKernel)(scales, count, offset, codes);
}

void decodeNestedScales(const NestedBlock& block, const uint8_t* codes, int64_t count, float* scales) {
    HWY_DYNAMIC_DISPATCH(decodeNestedKernel)(block, codes, count, scales);
}

} // namespace ws::cpu
#endif
