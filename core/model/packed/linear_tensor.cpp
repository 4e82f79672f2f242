#include "model/packed/linear_tensor.h"

#include "base/scratch.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/linear.h"

#include <cstring>

namespace ws {
namespace {

constexpr int64_t floatBytes = sizeof(float);

struct Decoder {
    LinearType type;
    int64_t groupSize;
    int64_t codesPerElement;
    Reader stored;
    Reader scales;
    DType scaleType;

    void operator()(Range range, std::byte* out) const {
        const int64_t firstElement = range.first / codesPerElement;
        const Range elements{firstElement, ceilDiv(range.end(), codesPerElement) - firstElement};
        const Range whole{elements.first * codesPerElement, elements.count * codesPerElement};
        const Range groups{whole.first / groupSize, ceilDiv(whole.end(), groupSize) - whole.first / groupSize};
        const Scratch codes(linearCodeBytes(type, whole.count));
        const Scratch groupScales(groups.count * floatBytes);
        const Scratch decoded(whole.count * floatBytes);
        stored.values(elements, codes.data());
        cpu::readFloats(scales, scaleType, groups, groupScales.data<float>());
        cpu::decodeLinear({type, whole.count, groupSize, whole.first % groupSize, groupScales.data<float>()},
                          codes.data<uint8_t>(), decoded.data<float>());
        std::memcpy(out, decoded.data<float>() + (range.first - whole.first),
                    static_cast<size_t>(range.count * floatBytes));
    }
};

} // namespace

TensorPtr linearTensor(LinearType type, const TensorPtr& stored, const Shape& shape, const Scaling& scaling) {
    const TensorPtr& scales = scaling.scales;
    const int64_t groupSize = scaling.group.back();
    const int64_t codesPerByte = type == LinearType::Int4 ? 2 : 1;
    if (shape.size() != 2 || scaling.zeros || scaling.groupOfColumn || scales->dtype() == DType::F64 ||
        scaling.group[0] != 1 || groupSize <= 0 || shape[1] % groupSize != 0 || groupSize % codesPerByte != 0 ||
        linearCodeBytes(type, elementCount(shape)) != stored->bytes()) {
        return nullptr;
    }
    const Key key = makeKey("linear codes", type, stored->key(), scales->key(), shape, groupSize);
    return makeTensor(DType::F32, shape, key, [=](Job& job) {
        return Reader{Decoder{type, groupSize, codesPerByte * bytesOf(stored->dtype()), stored->prepare(job),
                              scales->prepare(job), scales->dtype()}};
    });
}

} // namespace ws
