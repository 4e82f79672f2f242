#include "model/packed/replay.h"

#include "model/packed/encoder.h"
#include "model/packed/stored_form.h"

namespace ws {
namespace {

class ReplayedEncoder final : public Encoder {
public:
    ReplayedEncoder(EncoderPtr original, std::vector<TensorPtr> stored)
        : original_(std::move(original)), stored_(std::move(stored)) {}

    const TensorPtr& input() const override { return original_->input(); }
    std::vector<TensorEntry> parts() const override { return original_->parts(); }
    int64_t unit() const override { return original_->unit(); }
    int64_t group() const override { return original_->group(); }
    StoredForm storedForm(Job& job) const override { return original_->storedForm(job); }

    Encode prepare(Job& job) const override {
        std::vector<Reader> readers;
        readers.reserve(stored_.size());
        for (const TensorPtr& part : stored_) {
            readers.push_back(part->prepare(job));
        }
        return [readers, form = storedForm(job)](Range chunk, const std::byte* /*values*/, const Sink& sink,
                                                 const Inspect& inspect) {
            PartBytes parts;
            for (size_t part = 0; part < readers.size(); ++part) {
                const auto [elements, size] = form.strides[part];
                const int64_t first = chunk.first / elements * size;
                const int64_t end = ceilDiv(chunk.end(), elements) * size;
                std::string& bytes = parts.emplace_back(static_cast<size_t>(end - first), '\0');
                readers[part].values({first, end - first}, reinterpret_cast<std::byte*>(bytes.data()));
                // What two chunks share is written by the first.
                if (const int64_t own = ceilDiv(chunk.first, elements) * size; sink && own < end) {
                    sink(part, own, bytes.data() + (own - first), end - own);
                }
            }
            form.decode(chunk, parts, inspect);
        };
    }

private:
    EncoderPtr original_;
    std::vector<TensorPtr> stored_;
};

} // namespace

void replayParts(Weight& weight, std::vector<TensorPtr> parts) {
    const auto isAsLong = [](const TensorPtr& part, const TensorEntry& entry) {
        return part->dtype() == DType::U8 && part->bytes() == elementCount(entry.shape) * bytesOf(entry.dtype);
    };
    if (!weight.packing || !weight.packing->encoder ||
        !std::ranges::equal(parts, weight.packing->encoder->parts(), isAsLong)) {
        throw std::logic_error("Stored bytes do not fit a weight's encoder.");
    }
    Key key = weight.values->key();
    for (const TensorPtr& part : parts) {
        key = makeKey("replayed", key, part->key());
    }
    Packing packing = *weight.packing;
    packing.encoder = std::make_shared<const ReplayedEncoder>(packing.encoder, std::move(parts));
    weight.values = roundTrip(packing.encoder, key);
    weight.packing = std::make_shared<const Packing>(std::move(packing));
}

} // namespace ws
