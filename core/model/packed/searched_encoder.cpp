#include "model/packed/searched_encoder.h"

#include "compute/cpu/kernels.h"
#include "compute/cpu/rounding_kernels.h"

namespace ws {
namespace {

class SearchedEncoder final : public Encoder {
public:
    SearchedEncoder(TensorPtr input, int64_t group, std::vector<TensorEntry> parts,
                    std::function<StoredForm(Job&)> form)
        : input_(std::move(input)), group_(group), parts_(std::move(parts)), form_(std::move(form)) {}

    const TensorPtr& input() const override { return input_; }
    std::vector<TensorEntry> parts() const override { return parts_; }
    int64_t unit() const override { return group_; }
    StoredForm storedForm(Job& job) const override { return form_(job); }

    Encode prepare(Job& job) const override {
        return [form = form_(job), dtype = input_->dtype()](Range chunk, const std::byte* bytes, const Sink& sink,
                                                            const Inspect& inspect) {
            std::vector<float> values(static_cast<size_t>(chunk.count));
            cpu::toFloats(dtype, bytes, chunk.count, values.data());
            PartBytes parts = form.pack(values, [&](const RoundingScheme& scheme) {
                Rounded rounded(scheme, chunk.count);
                cpu::roundByImportance(scheme, values.data(), nullptr, chunk.count / scheme.group, rounded);
                return rounded;
            });
            for (size_t part = 0; sink && part < parts.size(); ++part) {
                const auto [elements, size] = form.strides[part];
                sink(part, chunk.first / elements * size, parts[part].data(), std::ssize(parts[part]));
            }
            form.decode(chunk, parts, inspect);
        };
    }

private:
    TensorPtr input_;
    int64_t group_;
    std::vector<TensorEntry> parts_;
    std::function<StoredForm(Job&)> form_;
};

} // namespace

EncoderPtr searchedEncoder(TensorPtr input, int64_t group, std::vector<TensorEntry> parts,
                           std::function<StoredForm(Job&)> form) {
    return std::make_shared<const SearchedEncoder>(std::move(input), group, std::move(parts), std::move(form));
}

std::string bitStreamOf(std::span<const uint8_t> codes, int bits) {
    std::string stream;
    stream.reserve(codes.size());
    for (size_t first = 0; first < codes.size(); first += 8) {
        uint64_t eight = 0;
        for (int index = 0; const uint8_t code : codes.subspan(first, 8)) {
            eight |= uint64_t{code} << (bits * index++);
        }
        stream.append(reinterpret_cast<const char*>(&eight), static_cast<size_t>(bits));
    }
    return stream;
}

unsigned codeInStream(std::string_view stream, int64_t index, int bits) {
    const auto bit = static_cast<size_t>(index * bits);
    const unsigned low = static_cast<uint8_t>(stream[bit / 8]);
    const unsigned high = bit / 8 + 1 < stream.size() ? static_cast<uint8_t>(stream[bit / 8 + 1]) : 0;
    return (low | high << 8) >> bit % 8 & ((1U << bits) - 1);
}

} // namespace ws
