#include "model/packed/encoder.h"

#include "base/scratch.h"
#include "compute/rounding.h"
#include "tensor/cast.h"

#include <cmath>
#include <cstring>

namespace ws {

Range Encoder::unitsAround(Range range) const {
    const int64_t first = range.first / unit() * unit();
    return {first, std::min(input()->elements(), ceilDiv(range.end(), unit()) * unit()) - first};
}

TensorPtr roundTrip(const EncoderPtr& encoder, const Key& settings) {
    const TensorPtr& input = encoder->input();
    return makeTensor(DType::F32, input->shape(), makeKey("round trip", input->key(), settings), [encoder](Job& job) {
        return Reader{[encoder, source = encoder->input()->prepare(job),
                       encode = encoder->prepare(job)](Range range, std::byte* out) {
            const Range units = encoder->unitsAround(range);
            const Scratch values(units.count * bytesOf(encoder->input()->dtype()));
            const Scratch decoded(units.count * int64_t{sizeof(float)});
            source.values(units, values.data());
            encode(units, values.data(), nullptr,
                   [&](const Encoder::Encoded& encoded) { encoded.decode({0, units.count}, decoded.data<float>()); });
            std::memcpy(out, decoded.data<float>() + (range.first - units.first),
                        static_cast<size_t>(range.count) * sizeof(float));
        }};
    });
}

TensorPtr encodable(const TensorPtr& tensor) {
    const DType dtype = tensor->dtype();
    return dtype == DType::F16 || dtype == DType::BF16 ? tensor : castTensor(tensor, DType::F32);
}

void failNonFinite(std::string_view name, std::string_view type) {
    fail("'{}' holds NaN or infinity, which {} cannot; mend the tensor or skip it.", name, type);
}

void requireSearchable(std::span<const float> values, std::string_view name, std::string_view type) {
    if (canBeSearched(values)) {
        return;
    }
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        failNonFinite(name, type);
    }
    fail("'{}' holds values too large for error feedback; mend the tensor, skip it, or choose the method nearest.",
         name);
}

} // namespace ws
