#include "model/packed/linear_write.h"

#include "base/scratch.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/linear.h"

#include "model/packed/encoded_chunk.h"
#include "model/packed/group_maxima.h"
#include "model/packed/stored_form.h"

#include "tensor/numbers.h"
#include <array>

namespace ws {
namespace {

struct Layout {
    std::string_view name;
    std::string_view label;
    const char* codesPart;
    DType storage;
};

/// In the order of `LinearType`.
constexpr std::array layouts{
    Layout{"int4_packed", "W4A16", "_packed", DType::I32},
    Layout{"int8_packed", "W8A16", "_packed", DType::I32},
    Layout{"fp8_e4m3fn", "FP8", "", DType::F8E4M3},
    Layout{"llm_int8", "LLM.int8", "", DType::I8},
};

const Layout& layoutOf(LinearType type) {
    return layouts.at(static_cast<size_t>(type));
}

uint16_t halfBits(DType dtype, float value) {
    return dtype == DType::F16 ? floatToFloat16(value) : floatToBfloat16(value);
}

class LinearEncoder final : public Encoder, public std::enable_shared_from_this<LinearEncoder> {
public:
    LinearEncoder(TensorPtr input, std::string name, LinearType type, int64_t groupSize, DType scaleType,
                  BackendPtr backend)
        : input_(std::move(input)), name_(std::move(name)), type_(type), layout_(layoutOf(type)), groupSize_(groupSize),
          scaleType_(scaleType), backend_(std::move(backend)) {}

    const TensorPtr& input() const override { return input_; }

    std::vector<TensorEntry> parts() const override {
        const auto [rows, columns] = asMatrix(input_->shape());
        const int64_t stored = linearCodeBytes(type_, columns) / bytesOf(layout_.storage);
        return {{layout_.codesPart, layout_.storage, {rows, stored}},
                type_ == LinearType::LlmInt8 ? TensorEntry{"SCB", scaleType_, {rows}}
                                             : TensorEntry{"_scale", scaleType_, {rows, columns / groupSize_}}};
    }

    int64_t unit() const override { return hasLongRows() ? chunkElements : groupSize_; }
    int64_t group() const override { return groupSize_; }

    std::optional<Work> work() const override {
        return Work{backend_, taskFor(WsLinear, static_cast<int32_t>(type_), groupSize_, *input_)};
    }

    Encode prepare(Job& job) const override {
        return std::bind_front(&LinearEncoder::encode, shared_from_this(),
                               hasLongRows() ? rowMaxima(job, *input_) : nullptr);
    }

    StoredForm storedForm(Job& /*job*/) const override {
        return {{{type_ == LinearType::Int4 ? 2 : 1, 1}, {groupSize_, bytesOf(scaleType_)}},
                scheme(),
                std::bind_front(&LinearEncoder::pack, shared_from_this()),
                std::bind_front(&LinearEncoder::decode, shared_from_this())};
    }

private:
    LinearScaling scaling() const {
        return {type_, type_ == LinearType::LlmInt8 ? WsFloat16 : valueTypeOf(scaleType_)};
    }

    RoundingScheme scheme() const {
        const bool isLopsided = type_ == LinearType::Int4 || type_ == LinearType::Int8;
        RoundingScheme scheme;
        scheme.levels = type_ == LinearType::Fp8 ? RoundingScheme::Levels::Fp8 : RoundingScheme::Levels::Integers;
        scheme.lowest = type_ == LinearType::LlmInt8 ? -127 : -scaling().largestCode();
        scheme.highest = -scheme.lowest - (isLopsided ? 1 : 0);
        scheme.group = groupSize_;
        scheme.precision = scaleType_ == DType::F16    ? float16Precision
                           : scaleType_ == DType::BF16 ? bfloat16Precision
                                                       : float32Precision;
        scheme.hasFixedSteps = !isLopsided || groupSize_ > longestSearchedGroup;
        return scheme;
    }

    PartBytes pack(std::span<const float> values, const StoredForm::Search& search) const {
        requireSearchable(values, name_, layout_.label);
        const int64_t count = std::ssize(values);
        std::vector<float> scales(static_cast<size_t>(count / groupSize_));
        cpu::groupMaxima({values.data(), WsFloat32, count}, groupSize_, scales.data());
        RoundingScheme own = scheme();
        for (float& scale : scales) {
            if (!scaling().holds(scale)) {
                refuse(scale);
            }
            scale = scaling().scaleFor(scale);
            own.fixedSteps.push_back(type_ == LinearType::LlmInt8 ? scale * llmInt8Step : scale);
        }
        const Rounded rounded = search(own);
        for (size_t group = 0; !own.hasFixedSteps && group < scales.size(); ++group) {
            // With a step of zero all levels are zero, so the usual scale will do.
            scales[group] = rounded.steps[group] > 0 ? rounded.steps[group] : scales[group];
            if (!std::isfinite(scaling().rounded(scales[group] * scaling().largestCode()))) {
                refuse(largestMagnitude({values.data(), WsFloat32, count}, 0, count));
            }
        }
        PartBytes stored{std::string(static_cast<size_t>(linearCodeBytes(type_, count)), '\0'), ""};
        const float unscaled = type_ == LinearType::LlmInt8 ? 127 : 1;
        cpu::encodeLinear({type_, count, count, 0, &unscaled}, {rounded.levels.data(), WsFloat32, count},
                          reinterpret_cast<uint8_t*>(stored[0].data()));
        writeScales({0, std::ssize(scales)}, scales.data(), [&](size_t, int64_t, const void* data, int64_t bytes) {
            stored[1].assign(static_cast<const char*>(data), static_cast<size_t>(bytes));
        });
        return stored;
    }

    void decode(Range range, PartBytes& stored, const Inspect& inspect) const {
        std::vector<float> scales(stored[1].size() / static_cast<size_t>(bytesOf(scaleType_)));
        cpu::toFloats(scaleType_, reinterpret_cast<const std::byte*>(stored[1].data()), std::ssize(scales),
                      scales.data());
        WsTask task = taskFor(WsLinear, static_cast<int32_t>(type_), groupSize_, *input_, range, nullptr);
        task.skipped = range.first % groupSize_;
        task.codes = reinterpret_cast<uint8_t*>(stored[0].data());
        task.scales = scales.data();
        inspect(encodedBy(task, [&](int64_t element) { return levelsOf(scaleAt(linearGroupsOf(task), element)); }));
    }

    /// These are encoded in pieces, with scales from a scan, so that memory does not grow with a row.
    bool hasLongRows() const { return groupSize_ > chunkElements; }

    [[noreturn]] void refuse(const WsTask& task) const {
        const FloatValues source =
            task.maxima != nullptr ? FloatValues{task.maxima, WsFloat32, scaleCountOf(task)} : valuesOf(task);
        refuse(largestMagnitude(source, 0, source.count));
    }

    [[noreturn]] void refuse(float largest) const {
        if (!std::isfinite(largest)) {
            failNonFinite(name_, layout_.label);
        }
        fail("'{}' holds a magnitude of {:g}, which overflows {} in {}; mend the tensor or skip it.", name_, largest,
             elementType(dtypeOf(scaling().precision)).name, layout_.label);
    }

    void writeScales(Range groups, const float* scales, const Sink& sink) const {
        const int64_t size = bytesOf(scaleType_);
        const Scratch halves(groups.count * size);
        if (scaleType_ != DType::F32) {
            std::transform(scales, scales + groups.count, halves.data<uint16_t>(),
                           [&](float scale) { return halfBits(scaleType_, scale); });
        }
        sink(1, groups.first * size, scaleType_ == DType::F32 ? scales : halves.data<const void>(),
             groups.count * size);
    }

    std::vector<float> levelsOf(float scale) const {
        std::vector<float> levels;
        for (uint32_t code = 0; code < (type_ == LinearType::Int4 ? 16U : 256U); ++code) {
            const float level = linearValue(type_, code, scale);
            if (!std::isnan(level) && (type_ != LinearType::LlmInt8 || code != 0x80)) {
                levels.push_back(level);
            }
        }
        return levels;
    }

    void encode(const std::shared_ptr<const std::vector<float>>& knownMaxima, Range range, const std::byte* bytes,
                const Sink& sink, const Inspect& inspect) const {
        const Range groups{range.first / groupSize_, ceilDiv(range.end(), groupSize_) - range.first / groupSize_};
        WsTask wanted = taskFor(WsLinear, static_cast<int32_t>(type_), groupSize_, *input_, range, bytes);
        wanted.scaleType = scaling().precision;
        wanted.maxima = knownMaxima ? knownMaxima->data() + groups.first : nullptr;
        wanted.skipped = range.first % groupSize_;
        const EncodedChunk chunk(*backend_, wanted);
        const WsTask& task = chunk.task();
        if (!chunk.fits()) {
            refuse(task);
        }
        if (sink) {
            sink(0, linearCodeBytes(type_, range.first), task.codes, codeBytesOf(task));
        }
        // A scale is written once, by the chunk in which its group begins.
        if (const int64_t begun = task.skipped > 0 ? 1 : 0; sink && groups.count > begun) {
            writeScales({groups.first + begun, groups.count - begun}, task.scales + begun, sink);
        }
        inspect(chunk.encoded([&](int64_t element) { return levelsOf(scaleAt(linearGroupsOf(task), element)); }));
    }

    TensorPtr input_;
    std::string name_;
    LinearType type_;
    Layout layout_;
    int64_t groupSize_;
    DType scaleType_;
    BackendPtr backend_;
};

std::vector<StoredTensor> fixedParts(LinearType type, const Shape& shape) {
    if (type == LinearType::LlmInt8) {
        return {{"weight_format", memoryTensor(DType::U8, {}, std::string(1, '\0'))}};
    }
    if (type == LinearType::Fp8) {
        return {};
    }
    return {{"_shape", tensorOfNumbers(DType::I64, shape)}};
}

} // namespace

std::string_view packedName(LinearType type) {
    return layoutOf(type).name;
}

void packAsLinear(Weight& weight, const LinearSettings& settings, BackendPtr backend) {
    const TensorPtr input = encodable(weight.values);
    const DType modelType = settings.modelType.value_or(input->dtype());
    const DType scaleType = settings.type == LinearType::LlmInt8 || modelType == DType::F64 ? DType::F32 : modelType;
    const int64_t groupSize = settings.groupSize > 0 ? settings.groupSize : input->shape().back();
    const auto encoder = std::make_shared<const LinearEncoder>(input, weight.name, settings.type, groupSize, scaleType,
                                                               std::move(backend));
    const Layout& layout = layoutOf(settings.type);
    weight.values = roundTrip(encoder, makeKey(layout.name, groupSize, scaleType));
    weight.packing =
        std::make_shared<Packing>(Packing{std::string(layout.name), layout.storage, modelType,
                                          fixedParts(settings.type, input->shape()), encoder, settings.groupSize});
}

} // namespace ws
