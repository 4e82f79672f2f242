#include "base/scratch.h"
#include "compute/cpu/four_bit.h"

#include "model/packed/bnb4.h"
#include "model/packed/encoded_chunk.h"
#include "model/packed/group_maxima.h"

#include <fmt/ranges.h>

#include "tensor/numbers.h"
#include <cmath>

namespace ws {
namespace {

constexpr int64_t scaleBytes = sizeof(float);

class Bnb4Encoder final : public Encoder, public std::enable_shared_from_this<Bnb4Encoder> {
public:
    Bnb4Encoder(TensorPtr input, std::string name, const Bnb4Settings& settings, BackendPtr backend)
        : input_(std::move(input)), name_(std::move(name)), settings_(settings),
          kernel_(settings.type == "fp4" ? WsFp4 : WsNf4), backend_(std::move(backend)) {}

    const TensorPtr& input() const override { return input_; }
    const auto& levels() const { return fourBitLevels(kernel_); }

    std::vector<TensorEntry> parts() const override {
        const TensorEntry codes{
            "", settings_.storage, {ceilDiv(input_->elements(), 2) / bytesOf(settings_.storage), 1}};
        const int64_t blocks = ceilDiv(input_->elements(), group());
        if (!settings_.hasNestedScales) {
            return {codes, {".absmax", DType::F32, {blocks}}};
        }
        return {codes,
                {".absmax", DType::U8, {blocks}},
                {".nested_absmax", DType::F32, {ceilDiv(blocks, nestedBlockSize)}}};
    }

    int64_t unit() const override { return group() * (settings_.hasNestedScales ? nestedBlockSize : 1); }
    int64_t group() const override { return settings_.blockSize; }

    Encode prepare(Job& job) const override {
        return std::bind_front(&Bnb4Encoder::encode, shared_from_this(), nestedOffset(job));
    }

    float nestedOffset(Job& job) const {
        const float mean = settings_.hasNestedScales ? meanOfBlockMaxima(job, *input_, group()) : 0;
        requireFinite(&mean, 1);
        return mean;
    }

    /// Spaced as Python's json.dumps does, so that the bytes equal bitsandbytes' own. The offset always has the same
    /// width, so that a file's size is known without reading values.
    std::string state(float offset) const {
        const std::string nested =
            fmt::format(R"(, "nested_blocksize": {}, "nested_dtype": "float32", "nested_offset": {:.16e})",
                        nestedBlockSize, double{offset});
        return fmt::format(R"({{"quant_type": "{}", "blocksize": {}, "dtype": "{}", "shape": [{}]{}}})", settings_.type,
                           group(), elementType(input_->dtype()).name, fmt::join(input_->shape(), ", "),
                           settings_.hasNestedScales ? nested : "");
    }

private:
    void requireFinite(const float* scales, int64_t count) const {
        if (!std::all_of(scales, scales + count, [](float scale) { return std::isfinite(scale); })) {
            failNonFinite(name_, kernel_ == WsFp4 ? "FP4" : "NF4");
        }
    }

    /// Leaves the scales as their runtime will decode them.
    void nestScales(float offset, Range blocks, float* scales, const Sink& sink) const {
        const int64_t groups = ceilDiv(blocks.count, nestedBlockSize);
        const Scratch codes(blocks.count);
        const Scratch absmax(groups * scaleBytes);
        for (int64_t first = 0; first < blocks.count; first += nestedBlockSize) {
            const int64_t count = std::min(nestedBlockSize, blocks.count - first);
            uint8_t* ownCodes = codes.data<uint8_t>() + first;
            const NestedBlock block = cpu::encodeNestedScales(scales + first, count, offset, ownCodes);
            cpu::decodeNestedScales(block, ownCodes, count, scales + first);
            absmax.data<float>()[first / nestedBlockSize] = block.absmax;
        }
        if (!std::all_of(scales, scales + blocks.count, [](float scale) { return std::isfinite(scale); })) {
            fail("'{}' holds values too large for double quantization; leave that out, or skip the tensor.", name_);
        }
        if (sink) {
            sink(1, blocks.first, codes.data(), blocks.count);
            sink(2, blocks.first / nestedBlockSize * scaleBytes, absmax.data(), groups * scaleBytes);
        }
    }

    void encode(float offset, Range range, const std::byte* values, const Sink& sink,
                const std::function<void(const Encoded&)>& inspect) const {
        const int64_t blockSize = group();
        const Range blocks{range.first / blockSize, ceilDiv(range.count, blockSize)};
        const EncodedChunk chunk(*backend_, taskFor(kernel_, 0, blockSize, *input_, range, values));
        const WsTask& task = chunk.task();
        requireFinite(task.scales, blocks.count);
        if (sink) {
            sink(0, range.first / 2, task.codes, codeBytesOf(task));
        }
        Encoded encoded = chunk.encoded([&](int64_t element) {
            std::vector<float> scaled(nf4LevelCount);
            std::ranges::transform(levels(), scaled.begin(),
                                   [&](float level) { return level * task.scales[element / blockSize]; });
            return scaled;
        });
        if (settings_.hasNestedScales) {
            nestScales(offset, blocks, task.scales, sink);
            encoded.errorSums = nullptr; // They are of the scales as they were.
        } else if (sink) {
            sink(1, blocks.first * scaleBytes, task.scales, blocks.count * scaleBytes);
        }
        inspect(encoded);
    }

    TensorPtr input_;
    std::string name_;
    Bnb4Settings settings_;
    WsKernel kernel_;
    BackendPtr backend_;
};

TensorPtr stateTensor(const std::shared_ptr<const Bnb4Encoder>& encoder) {
    const std::string draft = encoder->state(0);
    const Shape shape{std::ssize(draft)};
    return makeTensor(DType::U8, shape, makeKey("4-bit state", encoder->input()->key(), draft), [=](Job& job) {
        return memoryTensor(DType::U8, shape, encoder->state(encoder->nestedOffset(job)))->prepare(job);
    });
}

} // namespace

void packAsBnb4(Weight& weight, const Bnb4Settings& settings, BackendPtr backend) {
    const TensorPtr input = encodable(weight.values);
    const auto encoder = std::make_shared<const Bnb4Encoder>(input, weight.name, settings, std::move(backend));
    std::vector<StoredTensor> parts{{".quant_map", tensorOfNumbers(DType::F32, encoder->levels())},
                                    {".quant_state.bitsandbytes__" + settings.type, stateTensor(encoder)}};
    if (settings.hasNestedScales) {
        parts.push_back(
            {".nested_quant_map", tensorOfNumbers(DType::F32, std::span(nestedLevels(), nestedLevelCount))});
    }
    weight.values = roundTrip(encoder, makeKey(settings.type, settings.blockSize, settings.hasNestedScales));
    weight.packing =
        std::make_shared<Packing>(Packing{settings.type, settings.storage, input->dtype(), std::move(parts), encoder,
                                          settings.blockSize, settings.hasNestedScales});
}

} // namespace ws
