#include "base/scratch.h"
#include "compute/cpu/four_bit.h"

#include "model/packed/bnb4.h"
#include "model/packed/encoded_chunk.h"
#include "model/packed/group_maxima.h"
#include "model/packed/stored_form.h"

#include <fmt/ranges.h>

#include "tensor/numbers.h"
#include <cmath>

namespace ws {
namespace {

constexpr int64_t scaleBytes = sizeof(float);

std::string bytesOfFloats(const std::vector<float>& numbers) {
    return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(float)};
}

float floatIn(const std::string& bytes, size_t index) {
    float number = 0;
    std::memcpy(&number, bytes.data() + index * sizeof number, sizeof number);
    return number;
}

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

    std::optional<Work> work() const override { return Work{backend_, taskFor(kernel_, 0, group(), *input_)}; }

    Encode prepare(Job& job) const override {
        return std::bind_front(&Bnb4Encoder::encode, shared_from_this(), nestedOffset(job));
    }

    StoredForm storedForm(Job& job) const override {
        const float offset = nestedOffset(job);
        StoredForm form{{{2, 1}, {group(), settings_.hasNestedScales ? 1 : scaleBytes}},
                        scheme(),
                        std::bind_front(&Bnb4Encoder::pack, shared_from_this(), offset),
                        std::bind_front(&Bnb4Encoder::decode, shared_from_this(), offset)};
        if (settings_.hasNestedScales) {
            form.strides.push_back({unit(), scaleBytes});
        }
        return form;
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
    const char* label() const { return kernel_ == WsFp4 ? "FP4" : "NF4"; }

    RoundingScheme scheme() const {
        RoundingScheme scheme{RoundingScheme::Levels::Table, -1, 1, {levels().begin(), levels().end()}};
        std::ranges::sort(scheme.table);
        scheme.group = group();
        scheme.precision = float32Precision;
        scheme.hasFixedSteps = group() > longestSearchedGroup || input_->shape().back() % group() != 0;
        return scheme;
    }

    PartBytes pack(float offset, std::span<const float> values, const StoredForm::Search& search) const {
        requireSearchable(values, name_, label());
        const int64_t count = std::ssize(values);
        const int64_t blocks = ceilDiv(count, group());
        RoundingScheme own = scheme();
        for (int64_t first = 0; first < count; first += group()) {
            own.fixedSteps.push_back(
                largestMagnitude({values.data(), WsFloat32, count}, first, std::min(count, first + group())));
        }
        std::vector<float> ranges;
        const auto nested = [&](int64_t block) {
            return NestedBlock{nestedLevels(), ranges[static_cast<size_t>(block / nestedBlockSize)], offset};
        };
        if (settings_.hasNestedScales) {
            for (int64_t first = 0; first < blocks; first += nestedBlockSize) {
                ranges.push_back(
                    nestedAbsmax(own.fixedSteps.data() + first, std::min(nestedBlockSize, blocks - first), offset));
            }
            own.nearestStep = [&](int64_t block, float step) {
                return nestedScale(nested(block), nestedCode(nested(block), step));
            };
            for (int64_t block = 0; float& step : own.fixedSteps) {
                step = own.nearestStep(block++, step);
            }
        }
        const Rounded rounded = search(own);
        const std::vector<float>& scales = own.hasFixedSteps ? own.fixedSteps : rounded.steps;

        // The levels' own codes, as those of one block whose scale is 1.
        std::string codes(static_cast<size_t>(ceilDiv(count, 2)), '\0');
        float one = 1;
        const Nf4Chunk chunk{
            rounded.levels.data(), WsFloat32, count, count + 1, reinterpret_cast<uint8_t*>(codes.data()), &one};
        for (int64_t byte = 0; byte < std::ssize(codes); ++byte) {
            (kernel_ == WsFp4 ? nf4PackByte<fp4Code> : nf4PackByte<nf4Code>)(chunk, byte);
        }
        if (!settings_.hasNestedScales) {
            return {std::move(codes), bytesOfFloats(scales)};
        }
        std::string scaleCodes;
        for (const float scale : scales) {
            scaleCodes.push_back(static_cast<char>(nestedCode(nested(std::ssize(scaleCodes)), scale)));
        }
        return {std::move(codes), std::move(scaleCodes), bytesOfFloats(ranges)};
    }

    void decode(float offset, Range range, PartBytes& stored, const Inspect& inspect) const {
        std::vector<float> scales(static_cast<size_t>(ceilDiv(range.count, group())));
        for (size_t block = 0; block < scales.size(); ++block) {
            scales[block] = settings_.hasNestedScales
                                ? nestedScale({nestedLevels(), floatIn(stored[2], block / nestedBlockSize), offset},
                                              static_cast<uint8_t>(stored[1][block]))
                                : floatIn(stored[1], block);
        }
        WsTask task = taskFor(kernel_, 0, group(), *input_, range, nullptr);
        task.codes = reinterpret_cast<uint8_t*>(stored[0].data());
        task.scales = scales.data();
        inspect(encodedBy(task, [&](int64_t element) { return levelsOf(task.scales[element / group()]); }));
    }

    std::vector<float> levelsOf(float scale) const {
        std::vector<float> scaled(nf4LevelCount);
        std::ranges::transform(levels(), scaled.begin(), [&](float level) { return level * scale; });
        return scaled;
    }

    void requireFinite(const float* scales, int64_t count) const {
        if (!std::all_of(scales, scales + count, [](float scale) { return std::isfinite(scale); })) {
            failNonFinite(name_, label());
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

    void encode(float offset, Range range, const std::byte* values, const Sink& sink, const Inspect& inspect) const {
        const int64_t blockSize = group();
        const Range blocks{range.first / blockSize, ceilDiv(range.count, blockSize)};
        const EncodedChunk chunk(*backend_, taskFor(kernel_, 0, blockSize, *input_, range, values));
        const WsTask& task = chunk.task();
        requireFinite(task.scales, blocks.count);
        if (sink) {
            sink(0, range.first / 2, task.codes, codeBytesOf(task));
        }
        Encoded encoded = chunk.encoded([&](int64_t element) { return levelsOf(task.scales[element / blockSize]); });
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
