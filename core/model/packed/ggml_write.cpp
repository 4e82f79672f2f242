#include "model/packed/ggml_write.h"

#include "compute/cpu/kernels.h"
#include "model/packed/encoded_chunk.h"

#include <cmath>

namespace ws {
namespace {

class BlockEncoder final : public Encoder, public std::enable_shared_from_this<BlockEncoder> {
public:
    BlockEncoder(TensorPtr input, std::string name, const GgmlType& type, BackendPtr backend)
        : input_(std::move(input)), name_(std::move(name)), type_(type), backend_(std::move(backend)) {}

    const TensorPtr& input() const override { return input_; }

    std::vector<TensorEntry> parts() const override {
        Shape shape = input_->shape();
        shape.back() = bytesFor(shape.back());
        return {{"", DType::U8, shape}};
    }

    int64_t unit() const override { return type_.codec.elements; }
    int64_t group() const override { return type_.encoder->group; }

    Encode prepare(Job& /*job*/) const override { return std::bind_front(&BlockEncoder::encode, shared_from_this()); }

private:
    /// Of the whole blocks within `elements`.
    int64_t bytesFor(int64_t elements) const { return elements / unit() * type_.codec.bytes; }

    [[noreturn]] void refuse(const std::byte* elements, int64_t count) const {
        std::vector<float> values(static_cast<size_t>(count));
        cpu::toFloats(input_->dtype(), elements, count, values.data());
        if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
            failNonFinite(name_, type_.name);
        }
        fail("'{}' holds {:g}, which is too large for the 16-bit scales of {}; mend the tensor or skip it.", name_,
             std::ranges::max(values, {}, [](float value) { return std::abs(value); }), type_.name);
    }

    void encode(Range range, const std::byte* values, const Sink& sink,
                const std::function<void(const Encoded&)>& inspect) const {
        const EncodedChunk chunk(*backend_, taskFor(WsGgml, static_cast<int32_t>(type_.id), 0, *input_, range, values));
        if (!chunk.fits()) {
            refuse(values, range.count);
        }
        const uint8_t* blocks = chunk.task().codes;
        if (sink) {
            sink(0, bytesFor(range.first), blocks, bytesFor(range.count));
        }
        inspect(chunk.encoded(
            [&](int64_t element) { return type_.encoder->levels(blocks + bytesFor(element), element % unit()); }));
    }

    TensorPtr input_;
    std::string name_;
    GgmlType type_;
    BackendPtr backend_;
};

} // namespace

void packAsGgml(Weight& weight, const GgmlType& type, BackendPtr backend) {
    const TensorPtr input = encodable(weight.values);
    if (type.encoder == nullptr || input->shape().empty() || input->shape().back() % type.codec.elements != 0) {
        fail("'{}' cannot be written as {}, which takes an encoder and rows of whole blocks.", weight.name, type.name);
    }
    const auto encoder = std::make_shared<const BlockEncoder>(input, weight.name, type, std::move(backend));
    weight.values = roundTrip(encoder, makeKey("ggml", type.id));
    weight.packing = std::make_shared<Packing>(Packing{std::string(type.name), DType::U8, DType::F32, {}, encoder});
}

} // namespace ws
