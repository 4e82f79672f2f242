#include "tensor/cast.h"

#include "base/scratch.h"
#include "tensor/float_bits.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/cast.cpp"
#include <hwy/foreach_target.h>

#include "tensor/float16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Words = hn::Rebind<uint32_t, Floats>;
using Halves = hn::Rebind<uint16_t, Floats>;

HWY_INLINE hn::Vec<Floats> widenBfloat16(hn::Vec<Halves> halves) {
    return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves)));
}

HWY_INLINE hn::Vec<Halves> narrowToBfloat16(hn::Vec<Floats> values) {
    const auto bits = hn::IfThenElse(hn::RebindMask(Words(), hn::IsNaN(values)), hn::Set(Words(), 0x7FC00000),
                                     hn::BitCast(Words(), values));
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(Words(), 0x7FFF)), odd));
    return hn::DemoteTo(Halves(), hn::BitCast(hn::Rebind<int32_t, Floats>(), rounded));
}

void widenKernel(DType from, const uint16_t* halves, int64_t count, float* out) {
    const auto lanes = static_cast<int64_t>(hn::Lanes(Floats()));
    int64_t index = 0;
    for (; index + lanes <= count; index += lanes) {
        const auto loaded = hn::LoadU(Halves(), halves + index);
        hn::StoreU(from == DType::F16 ? widenFloat16(Floats(), loaded) : widenBfloat16(loaded), Floats(), out + index);
    }
    for (; index < count; ++index) {
        out[index] = from == DType::F16 ? float16ToFloat(halves[index]) : bfloat16ToFloat(halves[index]);
    }
}

void narrowKernel(DType to, const float* values, int64_t count, uint16_t* out) {
    const auto lanes = static_cast<int64_t>(hn::Lanes(Floats()));
    int64_t index = 0;
    for (; index + lanes <= count; index += lanes) {
        const auto loaded = hn::LoadU(Floats(), values + index);
        hn::StoreU(to == DType::F16 ? narrowToFloat16(Floats(), loaded) : narrowToBfloat16(loaded), Halves(),
                   out + index);
    }
    for (; index < count; ++index) {
        out[index] = to == DType::F16 ? floatToFloat16(values[index]) : floatToBfloat16(values[index]);
    }
}

} // namespace
} // namespace ws::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws {
namespace {

HWY_EXPORT(widenKernel);
HWY_EXPORT(narrowKernel);

void widen(DType from, const std::byte* elements, int64_t count, float* out) {
    if (from == DType::F16 || from == DType::BF16) {
        HWY_DYNAMIC_DISPATCH(widenKernel)(from, reinterpret_cast<const uint16_t*>(elements), count, out);
    } else {
        elementType(from).toFloats(elements, count, out);
    }
}

void convert(DType from, const std::byte* elements, int64_t count, DType to, std::byte* out) {
    auto* halves = reinterpret_cast<uint16_t*>(out);
    if (to == DType::F64) {
        elementType(from).toDoubles(elements, count, reinterpret_cast<double*>(out));
    } else if (to == DType::F32) {
        widen(from, elements, count, reinterpret_cast<float*>(out));
    } else if (from == DType::F32) {
        HWY_DYNAMIC_DISPATCH(narrowKernel)(to, reinterpret_cast<const float*>(elements), count, halves);
    } else {
        // Small enough to stay in the nearest cache.
        alignas(64) std::array<float, 2048> piece;
        for (int64_t first = 0; first < count; first += std::ssize(piece)) {
            const int64_t length = std::min<int64_t>(std::ssize(piece), count - first);
            widen(from, elements + first * bytesOf(from), length, piece.data());
            HWY_DYNAMIC_DISPATCH(narrowKernel)(to, piece.data(), length, halves + first);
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
        const auto read = [reader, dtype, from = source->dtype()](Range range, std::byte* out) {
            const Scratch elements(range.count * bytesOf(from));
            reader.values(range, elements.data());
            convert(from, elements.data(), range.count, dtype, out);
        };
        return Reader{read, reader.mask};
    });
}

} // namespace ws
#endif
