#include "compute/cpu/ggml_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/ggml_decode.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/ggml_codes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR
template <typename Block>
void decode(const Block& block, float* out) {
    ggml::decodeBlock(block, out);
}
#else
template <typename Block>
HWY_INLINE void storeLevels(hn::Vec<Sixteen> codes, int8_t* out) {
    const hn::Full128<int8_t> tag;
    if constexpr (Block::levels == Levels::Table) {
        int8_t table[16];
        for (int code = 0; code < 16; ++code) {
            table[code] = static_cast<int8_t>(ggml::tableLevel(code));
        }
        hn::StoreU(hn::TableLookupBytes(hn::LoadU(tag, table), hn::BitCast(tag, codes)), tag, out);
    } else {
        hn::StoreU(hn::Sub(hn::BitCast(tag, codes), hn::Set(tag, Block::centre)), tag, out);
    }
}

template <typename Block>
HWY_INLINE void decode(const Block& stored, float* HWY_RESTRICT out) {
    // Unrolled, so that every position within a plane is a constant.
#pragma GCC unroll 16
    for (int group = 0; group < Block::groups; ++group) {
        const ggml::Grid grid = stored.grid(group);
        for (int first = group * Block::group; first < (group + 1) * Block::group; first += 16) {
            int8_t levels[16];
            storeLevels<Block>(unpackCodes(stored, first), levels);
            for (int64_t index = 0; index < 16; index += laneCount()) {
                const IntegerVector wide =
                    hn::PromoteTo(Integers(), hn::LoadU(hn::Rebind<int8_t, Floats>(), levels + index));
                FloatVector values = hn::Mul(hn::Set(Floats(), grid.step), hn::ConvertTo(Floats(), wide));
                if constexpr (Block::levels == Levels::FromFloor) {
                    values = hn::Add(values, hn::Set(Floats(), grid.origin));
                }
                hn::StoreU(values, Floats(), out + first + index);
            }
        }
    }
}
#endif

template <typename Block>
HWY_FLATTEN void decodeAll(const Block* blocks, int64_t count, float* HWY_RESTRICT out) {
    for (int64_t index = 0; index < count; ++index) {
        decode(blocks[index], out + index * Block::elements);
    }
}

void decodeKernel(uint32_t id, const uint8_t* bytes, int64_t blocks, float* out) {
    ggml::withBlockType(
        id, [&]<typename Block>(Block* /*type*/) { decodeAll(reinterpret_cast<const Block*>(bytes), blocks, out); });
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {

HWY_EXPORT(decodeKernel);

void decodeGgmlBlocks(uint32_t id, const uint8_t* bytes, int64_t blocks, float* out) {
    HWY_DYNAMIC_DISPATCH(decodeKernel)(id, bytes, blocks, out);
}

} // namespace ws::cpu
#endif
