#include "compute/cpu/ggml_kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/ggml_round.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/ggml_codes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR
template <typename Block>
bool roundAll(const float* values, int64_t count, Block* blocks) {
    return ggml::encodeBlocks(values, count, blocks);
}
#else
/// Each stage runs over this many blocks before the next starts, since one block is a long chain of dependent steps.
constexpr int64_t batchBlocks = 32;

/// What `ggml::setScale` takes.
template <typename Block>
HWY_INLINE ggml::Extent measure(const float* values) {
    FloatVector least = hn::LoadU(Floats(), values);
    FloatVector most = least;
    for (int64_t index = laneCount(); index < Block::elements; index += laneCount()) {
        least = hn::Min(least, hn::LoadU(Floats(), values + index));
        most = hn::Max(most, hn::LoadU(Floats(), values + index));
    }
    if constexpr (Block::levels == Levels::Signed) {
        return {0, hn::GetLane(hn::MaxOfLanes(Floats(), hn::Max(most, hn::Neg(least))))};
    }
    least = hn::MinOfLanes(Floats(), least);
    most = hn::MaxOfLanes(Floats(), most);
    // Where the sign depends on the order of the values, the scalar reference computes it.
    if constexpr (Block::levels == Levels::FromFloor) {
        return hn::GetLane(least) == 0 ? ggml::extentOf(values, Block::elements)
                                       : ggml::Extent{hn::GetLane(least), hn::GetLane(most)};
    }
    return {0, hn::GetLane(most) == -hn::GetLane(least)
                   ? ggml::peakOf(values, Block::elements)
                   : hn::GetLane(hn::IfThenElse(hn::Gt(most, hn::Neg(least)), most, least))};
}

template <typename Block>
HWY_INLINE void roundBlock(const float* values, ggml::Rounding rounding, uint8_t* codes) {
    const FloatVector bias = hn::Set(Floats(), rounding.bias);
    for (int64_t index = 0; index < Block::elements; index += laneCount()) {
        FloatVector scaled = hn::LoadU(Floats(), values + index);
        if constexpr (Block::levels == Levels::FromFloor) {
            scaled = hn::Sub(scaled, hn::Set(Floats(), rounding.origin));
        }
        scaled = hn::Mul(scaled, hn::Set(Floats(), rounding.inverse));
        if constexpr (Block::levels == Levels::Signed) {
            const hn::Rebind<int8_t, Floats> tag;
            const IntegerVector rounded = truncate(hn::Add(scaled, hn::CopySignToAbs(bias, scaled)));
            hn::StoreU(hn::DemoteTo(tag, rounded), tag, reinterpret_cast<int8_t*>(codes) + index);
        } else {
            const IntegerVector rounded = hn::Min(truncate(hn::Add(scaled, bias)), hn::Set(Integers(), Block::topCode));
            hn::StoreU(hn::DemoteTo(Bytes(), rounded), Bytes(), codes + index);
        }
    }
}

template <typename Block>
HWY_INLINE bool roundBatch(const float* values, int64_t count, Block* blocks) {
    if (!allBelowMagnitudeLimit(values, count * Block::elements)) {
        return false;
    }
    ggml::Extent extents[batchBlocks];
    for (int64_t index = 0; index < count; ++index) {
        extents[index] = measure<Block>(values + index * Block::elements);
    }
    ggml::Rounding roundings[batchBlocks];
    for (int64_t index = 0; index < count; ++index) {
        if (!ggml::setScale(blocks[index], extents[index], roundings[index])) {
            return false;
        }
    }
    HWY_ALIGN uint8_t codes[batchBlocks][Block::elements];
    for (int64_t index = 0; index < count; ++index) {
        roundBlock<Block>(values + index * Block::elements, roundings[index], codes[index]);
    }
    for (int64_t index = 0; index < count; ++index) {
        packCodes(codes[index], blocks[index]);
    }
    return true;
}

template <typename Block>
HWY_FLATTEN bool roundAll(const float* values, int64_t count, Block* blocks) {
    bool fits = true;
    for (int64_t first = 0; fits && first < count; first += batchBlocks) {
        fits = roundBatch(values + first * Block::elements, std::min(batchBlocks, count - first), blocks + first);
    }
    return fits;
}
#endif

bool roundKernel(uint32_t id, const float* values, int64_t blocks, uint8_t* out) {
    bool fits = false;
    ggml::withBlockType(id, [&]<typename Block>(Block* /*type*/) {
        if constexpr (!Block::isSearched) {
            fits = roundAll(values, blocks, reinterpret_cast<Block*>(out));
        }
    });
    return fits;
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(roundKernel);

bool roundGgmlBlocks(uint32_t id, const float* values, int64_t blocks, uint8_t* out) {
    return HWY_DYNAMIC_DISPATCH(roundKernel)(id, values, blocks, out);
}

} // namespace ws::cpu
#endif
