#include "compute/cpu/ggml_kernels.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/ggml_search.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/ggml_search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR
template <typename Block>
bool searchAll(const float* values, int64_t count, Block* blocks) {
    return ggml::encodeBlocks(values, count, blocks);
}
#else
template <typename Block>
HWY_INLINE void assignCodes(const float* values, const Block& block, uint8_t* HWY_RESTRICT codes) {
    for (int group = 0; group < Block::groups; ++group, values += Block::group, codes += Block::group) {
        const ggml::Grid grid = block.grid(group);
        for (int64_t index = 0; index < Block::group; index += laneCount()) {
            const FloatVector distance = hn::Sub(hn::LoadU(Floats(), values + index), all(grid.origin));
            const IntegerVector nearest = nearestCodes<Block>(hn::Div(distance, all(ggml::divisorOf(grid))));
            hn::StoreU(hn::DemoteTo(Bytes(), nearest), Bytes(), codes + index);
        }
    }
}

/// Searches a whole tile of `values`, and stores its first `count` blocks.
template <typename Block>
HWY_NOINLINE HWY_FLATTEN bool searchTile(const float* values, int64_t count, Block* blocks) {
    if (!allBelowMagnitudeLimit(values, tileGroups * Block::group)) {
        return false;
    }
    Row steps;
    Row origins{};
    if constexpr (Block::levels == Levels::FromFloor) {
        SpanSearch<Block>(values).run(steps, origins);
    } else {
        PeakSearch<Block>(values).run(steps);
    }
    for (int64_t index = 0; index < count; ++index) {
        if (!ggml::setGrids(blocks[index], steps.lanes + index * Block::groups,
                            origins.lanes + index * Block::groups)) {
            return false;
        }
    }
    HWY_ALIGN uint8_t codes[tileGroups / Block::groups][Block::elements];
    for (int64_t index = 0; index < count; ++index) {
        assignCodes(values + index * Block::elements, blocks[index], codes[index]);
    }
    for (int64_t index = 0; index < count; ++index) {
        packCodes(codes[index], blocks[index]);
    }
    return true;
}

template <typename Block>
bool searchAll(const float* values, int64_t count, Block* blocks) {
    constexpr int64_t tileBlocks = tileGroups / Block::groups;
    for (; count >= tileBlocks; count -= tileBlocks, blocks += tileBlocks, values += tileBlocks * Block::elements) {
        if (!searchTile(values, tileBlocks, blocks)) {
            return false;
        }
    }
    if (count == 0) {
        return true;
    }
    float padded[tileBlocks * Block::elements]{};
    std::copy_n(values, count * Block::elements, padded);
    return searchTile(padded, count, blocks);
}
#endif

bool searchKernel(uint32_t id, const float* values, int64_t blocks, uint8_t* out) {
    bool fits = false;
    ggml::withBlockType(id, [&]<typename Block>(Block* /*type*/) {
        if constexpr (Block::isSearched) {
            fits = searchAll(values, blocks, reinterpret_cast<Block*>(out));
        }
    });
    return fits;
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(searchKernel);

bool searchGgmlBlocks(uint32_t id, const float* values, int64_t blocks, uint8_t* out) {
    return HWY_DYNAMIC_DISPATCH(searchKernel)(id, values, blocks, out);
}

} // namespace ws::cpu
#endif
