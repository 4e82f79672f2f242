#include "model/packed/ggml_write.h"

#include "compute/cpu/kernels.h"
#include "model/packed/encoded_chunk.h"
#include "model/packed/stored_form.h"

#include <cmath>

namespace ws {
namespace {

class BlockEncoder final : public Encoder, public std::enable_shared_from_this<BlockEncoder> {
public:
    BlockEncoder(TensorPtr input, std::string name, const GgmlType& type, BackendPtr backend, TensorPtr importance)
        : input_(std::move(input)), name_(std::move(name)), type_(type), backend_(std::move(backend)),
          importance_(std::move(importance)) {}

    const TensorPtr& input() const override { return input_; }

    std::vector<TensorEntry> parts() const override {
        Shape shape = input_->shape();
        shape.back() = bytesFor(shape.back());
        return {{"", DType::U8, shape}};
    }

    int64_t unit() const override { return type_.codec.elements; }
    int64_t group() const override { return type_.encoder->group; }

    std::optional<Work> work() const override {
        if (importance_ || type_.encoder->encodeReference == nullptr) {
            return std::nullopt;
        }
        return Work{backend_, taskFor(WsGgml, static_cast<int32_t>(type_.id), 0, *input_)};
    }

    Encode prepare(Job& job) const override {
        if (!work()) {
            return std::bind_front(&BlockEncoder::encodeWeighted, shared_from_this(),
                                   importance_ ? importance_->prepare(job) : Reader());
        }
        return std::bind_front(&BlockEncoder::encode, shared_from_this());
    }

    StoredForm storedForm(Job& /*job*/) const override {
        return {{{unit(), type_.codec.bytes}},
                type_.encoder->scheme(),
                std::bind_front(&BlockEncoder::pack, shared_from_this()),
                [self = shared_from_this()](Range /*chunk*/, PartBytes& stored, const Inspect& inspect) {
                    inspect(self->viewOf(reinterpret_cast<const uint8_t*>(stored[0].data())));
                }};
    }

private:
    /// Of the whole blocks within `elements`.
    int64_t bytesFor(int64_t elements) const { return elements / unit() * type_.codec.bytes; }

    [[noreturn]] void refuse(std::span<const float> values) const {
        if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
            failNonFinite(name_, type_.name);
        }
        fail("'{}' holds {:g}, which is too large for the 16-bit scales of {}; mend the tensor or skip it.", name_,
             std::ranges::max(values, {}, [](float value) { return std::abs(value); }), type_.name);
    }

    Encoded viewOf(const uint8_t* blocks, const WsErrorSums* errorSums = nullptr) const {
        return {[this, blocks](Range piece, float* out) {
                    type_.codec.decode(blocks + bytesFor(piece.first), piece.count / unit(), out);
                },
                [this, blocks](int64_t element) {
                    return type_.encoder->levels(blocks + bytesFor(element), element % unit());
                },
                errorSums};
    }

    void write(Range range, const uint8_t* blocks, const Sink& sink) const {
        if (sink) {
            sink(0, bytesFor(range.first), blocks, bytesFor(range.count));
        }
    }

    void encode(Range range, const std::byte* values, const Sink& sink, const Inspect& inspect) const {
        const EncodedChunk chunk(*backend_, taskFor(WsGgml, static_cast<int32_t>(type_.id), 0, *input_, range, values));
        if (!chunk.fits()) {
            std::vector<float> floats(static_cast<size_t>(range.count));
            cpu::toFloats(input_->dtype(), values, range.count, floats.data());
            refuse(floats);
        }
        write(range, chunk.task().codes, sink);
        inspect(viewOf(chunk.task().codes, chunk.encoded(nullptr).errorSums));
    }

    /// Gives each element its column's importance.
    void spreadImportance(const Reader& importance, Range range, float* out) const {
        const int64_t columns = input_->shape().back();
        const int64_t matrixElements = input_->elements() / (importance_->elements() / columns);
        std::vector<float> row(static_cast<size_t>(columns));
        for (int64_t first = range.first, matrix = -1; first < range.end();) {
            if (first / matrixElements != matrix) {
                matrix = first / matrixElements;
                importance.values({matrix * columns, columns}, reinterpret_cast<std::byte*>(row.data()));
            }
            const int64_t count = std::min(columns - first % columns, range.end() - first);
            out = std::copy_n(row.begin() + first % columns, count, out);
            first += count;
        }
    }

    void encodeWeighted(const Reader& importance, Range range, const std::byte* values, const Sink& sink,
                        const Inspect& inspect) const {
        const Scratch floats(range.count * int64_t{sizeof(float)});
        const Scratch weights(range.count * int64_t{sizeof(float)});
        const Scratch blocks(bytesFor(range.count));
        cpu::toFloats(input_->dtype(), values, range.count, floats.data<float>());
        if (importance_) {
            spreadImportance(importance, range, weights.data<float>());
        }
        if (!encodeByImportance(type_, floats.data<float>(), importance_ ? weights.data<float>() : nullptr,
                                range.count / unit(), blocks.data<uint8_t>())) {
            refuse({floats.data<float>(), static_cast<size_t>(range.count)});
        }
        write(range, blocks.data<uint8_t>(), sink);
        inspect(viewOf(blocks.data<uint8_t>()));
    }

    PartBytes pack(std::span<const float> values, const StoredForm::Search& search) const {
        std::string blocks(static_cast<size_t>(bytesFor(std::ssize(values))), '\0');
        if (!canBeSearched(values) ||
            !type_.encoder->pack(search(type_.encoder->scheme()), reinterpret_cast<uint8_t*>(blocks.data()))) {
            refuse(values);
        }
        return {std::move(blocks)};
    }

    TensorPtr input_;
    std::string name_;
    GgmlType type_;
    BackendPtr backend_;
    TensorPtr importance_;
};

} // namespace

void packAsGgml(Weight& weight, const GgmlType& type, BackendPtr backend, const TensorPtr& importance) {
    const TensorPtr input = encodable(weight.values);
    if (type.encoder == nullptr || input->shape().empty() || input->shape().back() % type.codec.elements != 0) {
        fail("'{}' cannot be written as {}, which takes an encoder and rows of whole blocks.", weight.name, type.name);
    }
    const auto encoder = std::make_shared<const BlockEncoder>(input, weight.name, type, std::move(backend), importance);
    weight.values =
        roundTrip(encoder, importance ? makeKey("ggml", type.id, importance->key()) : makeKey("ggml", type.id));
    weight.packing = std::make_shared<Packing>(Packing{std::string(type.name), DType::U8, DType::F32, {}, encoder});
}

} // namespace ws
