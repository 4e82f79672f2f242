#include "tensor/microscaling.h"

#include "tensor/layout.h"
#include "tensor/quantized.h"

namespace ws {
namespace {

const BlockCodec float4PairsHighFirst{2, 1, [](const uint8_t* blocks, int64_t count, float* out) {
                                          for (int64_t index = 0; index < count; ++index) {
                                              out[2 * index] = e2m1(blocks[index] >> 4U);
                                              out[2 * index + 1] = e2m1(blocks[index] & 15U);
                                          }
                                      }};

/// Within a tile, rows that are 32 apart lie side by side. Null if the number of scales is wrong.
TensorPtr unswizzled(const TensorPtr& scales, int64_t rows, int64_t columns) {
    constexpr int64_t tileRows = 128;
    constexpr int64_t tile = tileRows * 4;
    const int64_t down = ceilDiv(rows, tileRows);
    const int64_t across = ceilDiv(columns, 4);
    if (scales->elements() != checkedMul(down * across, tile)) {
        return nullptr;
    }
    const TensorPtr padded = stridedView(scales, {down, 4, 32, across, 4}, {across * tile, 4, 16, tile, 1});
    return stridedView(padded, {rows, columns}, {across * 4, 1});
}

} // namespace

Shape Microscaled::shape() const {
    Shape shape = codes->shape();
    if (!shape.empty() && codes->dtype() == DType::U8) {
        shape.back() = checkedMul(shape.back(), 2);
    }
    return shape;
}

TensorPtr Microscaled::decoded() const {
    const Shape whole = shape();
    if (codes->elements() == 0 || whole.empty() || whole.back() % group != 0 || bytesOf(codes->dtype()) != 1 ||
        bytesOf(scales->dtype()) != 1) {
        return nullptr;
    }
    Shape layout = whole;
    layout.back() /= group;
    TensorPtr factors = isSwizzled ? unswizzled(scales, elementCount(layout) / layout.back(), layout.back()) : scales;
    if (!factors || (!isSwizzled && factors->shape() != layout)) {
        return nullptr;
    }
    factors = viewOfBytes(factors, 0, group == nvfp4Group ? DType::F8E4M3 : DType::F8E8M0, layout);
    if (globalScale) {
        std::optional<Scaling> outer = Scaling::evenly(layout, globalScale);
        if (!outer) {
            return nullptr;
        }
        outer->divides = dividesByGlobalScale;
        factors = scaledTensor(factors, *outer);
    }
    Scaling scaling{Shape(whole.size(), 1), factors};
    scaling.group.back() = group;
    if (codes->dtype() != DType::U8) {
        return scaledTensor(codes, scaling);
    }
    return scaledTensor(isHighHalfFirst ? blockDecodedTensor(codes, whole, "float4, high first", float4PairsHighFirst)
                                        : blockDecodedTensor(codes, whole, "float4", float4Pairs),
                        scaling);
}

} // namespace ws
