#include "tensor/cast.h"

#include "base/scratch.h"
#include "tensor/float_bits.h"

namespace ws {
namespace {

void convert(const ElementType& from, const std::byte* elements, int64_t count, DType to, std::byte* out) {
    if (to == DType::F64) {
        from.toDoubles(elements, count, reinterpret_cast<double*>(out));
    } else if (to == DType::F32) {
        from.toFloats(elements, count, reinterpret_cast<float*>(out));
    } else {
        const Scratch scratch(count * int64_t{sizeof(float)});
        auto* floats = scratch.data<float>();
        auto* halves = reinterpret_cast<uint16_t*>(out);
        from.toFloats(elements, count, floats);
        if (to == DType::F16) {
            std::transform(floats, floats + count, halves, [](float value) { return floatToFloat16(value); });
        } else {
            std::transform(floats, floats + count, halves, [](float value) { return floatToBfloat16(value); });
        }
    }
}

} // namespace

TensorPtr castTensor(TensorPtr source, DType dtype) {
    if (source->dtype() == dtype) {
        return source;
    }
    return makeTensor(dtype, source->shape(), makeKey("cast", source->key(), dtype), [source, dtype](Job& job) {
        const Reader reader = source->prepare(job);
        const auto read = [reader, dtype, from = &elementType(source->dtype())](Range range, std::byte* out) {
            const Scratch elements(range.count * from->bytes);
            reader.values(range, elements.data());
            convert(*from, elements.data(), range.count, dtype, out);
        };
        return Reader{read, reader.mask};
    });
}

} // namespace ws
