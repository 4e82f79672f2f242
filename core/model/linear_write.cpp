#include "model/linear_write.h"

#include "base/scratch.h"
#include "compute/cpu/linear.h"
#include "model/encoder.h"
#include "model/group_maxima.h"

#include <array>

namespace ws {
namespace {

constexpr int64_t floatBytes = sizeof(float);

struct Layout {
    std::string_view name;
    std::string_view label;
    const char* codesPart;
    DType storage;
    /// The code that a group's largest magnitude is scaled to, and the code that is furthest from zero.
    float fullScale;
    float largestCode;
};

/// In the order of `LinearType`.
constexpr std::array layouts{
    Layout{"int4_packed", "W4A16", "_packed", DType::I32, 7.5, 8},
    Layout{"int8_packed", "W8A16", "_packed", DType::I32, 127.5, 128},
    Layout{"fp8_e4m3fn", "FP8", "", DType::F8E4M3, largestFp8, largestFp8},
    Layout{"llm_int8", "LLM.int8", "", DType::I8, 1, 1},
};

const Layout& layoutOf(LinearType type) {
    return layouts.at(static_cast<size_t>(type));
}

uint16_t halfBits(DType dtype, float value) {
    return dtype == DType::F16 ? floatToFloat16(value) : floatToBfloat16(value);
}

float roundedTo(DType dtype, float value) {
    return dtype == DType::F32   ? value
           : dtype == DType::F16 ? float16ToFloat(floatToFloat16(value))
                                 : bfloat16ToFloat(floatToBfloat16(value));
}

class LinearEncoder final : public Encoder, public std::enable_shared_from_this<LinearEncoder> {
public:
    LinearEncoder(TensorPtr input, std::string name, LinearType type, int64_t groupSize, DType scaleType)
        : input_(std::move(input)), name_(std::move(name)), type_(type), layout_(layoutOf(type)), groupSize_(groupSize),
          scaleType_(scaleType) {}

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

    Encode prepare(Job& job) const override {
        return std::bind_front(&LinearEncoder::encode, shared_from_this(),
                               hasLongRows() ? rowMaxima(job, *input_) : nullptr);
    }

private:
    /// These are encoded in pieces, with scales from a scan, so that memory does not grow with a row.
    bool hasLongRows() const { return groupSize_ > chunkElements; }

    /// Turns the groups' largest magnitudes into their scales.
    void makeScales(float* scales, int64_t count) const {
        const bool isLlmInt8 = type_ == LinearType::LlmInt8;
        const DType precision = isLlmInt8 ? DType::F16 : scaleType_;
        const auto scaleOf = [&](float maximum) { return roundedTo(precision, maximum / layout_.fullScale); };
        float largest = 0;
        cpu::groupMaxima({scales, WsFloat32, count}, count, &largest);
        if (!std::isfinite(largest)) {
            failNonFinite(name_, layout_.label);
        }
        if (!std::isfinite(roundedTo(precision, scaleOf(largest) * layout_.largestCode))) {
            fail("'{}' holds a magnitude of {:g}, which overflows {} in {}; mend the tensor or skip it.", name_,
                 largest, elementType(precision).name, layout_.label);
        }
        // compressed-tensors puts the type's epsilon in place of zero, since its kernels may divide by a scale.
        const float epsilon = precision == DType::F32 ? 0x1p-23F : precision == DType::F16 ? 0x1p-10F : 0x1p-7F;
        for (float& scale : std::span(scales, static_cast<size_t>(count))) {
            scale = scaleOf(scale);
            scale = scale == 0 && !isLlmInt8 ? epsilon : scale;
        }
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
                const Sink& sink, const std::function<void(const Encoded&)>& inspect) const {
        const FloatValues values{bytes, valueTypeOf(input_->dtype()), range.count};
        const Range groups{range.first / groupSize_, ceilDiv(range.end(), groupSize_) - range.first / groupSize_};
        const Scratch scaleMemory(groups.count * floatBytes);
        const Scratch codeMemory(linearCodeBytes(type_, range.count));
        auto* scales = scaleMemory.data<float>();
        auto* codes = codeMemory.data<uint8_t>();
        if (knownMaxima) {
            std::copy_n(knownMaxima->data() + groups.first, groups.count, scales);
        } else {
            cpu::groupMaxima(values, groupSize_, scales);
        }
        makeScales(scales, groups.count);
        const LinearGroups chunk{type_, range.count, groupSize_, range.first % groupSize_, scales};
        cpu::encodeLinear(chunk, values, codes);
        if (sink) {
            sink(0, linearCodeBytes(type_, range.first), codes, linearCodeBytes(type_, range.count));
        }
        // A scale is written once, by the chunk in which its group begins.
        if (const int64_t begun = chunk.skipped > 0 ? 1 : 0; sink && groups.count > begun) {
            writeScales({groups.first + begun, groups.count - begun}, scales + begun, sink);
        }
        const auto decode = [&](Range piece, float* out) {
            const int64_t first = chunk.skipped + piece.first;
            cpu::decodeLinear({type_, piece.count, groupSize_, first % groupSize_, scales + first / groupSize_},
                              codes + linearCodeBytes(type_, piece.first), out);
        };
        inspect({decode, [&](int64_t element) { return levelsOf(scaleAt(chunk, element)); }});
    }

    TensorPtr input_;
    std::string name_;
    LinearType type_;
    Layout layout_;
    int64_t groupSize_;
    DType scaleType_;
};

std::vector<StoredTensor> fixedParts(LinearType type, const Shape& shape) {
    if (type == LinearType::LlmInt8) {
        return {{"weight_format", memoryTensor(DType::U8, {}, std::string(1, '\0'))}};
    }
    if (type == LinearType::Fp8) {
        return {};
    }
    const std::string sizes(reinterpret_cast<const char*>(shape.data()), shape.size() * sizeof(int64_t));
    return {{"_shape", memoryTensor(DType::I64, {std::ssize(shape)}, sizes)}};
}

} // namespace

std::string_view packedName(LinearType type) {
    return layoutOf(type).name;
}

void packAsLinear(Weight& weight, const LinearSettings& settings) {
    const TensorPtr input = encodable(weight.values);
    const DType modelType = settings.modelType.value_or(input->dtype());
    const DType scaleType = settings.type == LinearType::LlmInt8 || modelType == DType::F64 ? DType::F32 : modelType;
    const int64_t groupSize = settings.groupSize > 0 ? settings.groupSize : input->shape().back();
    const auto encoder = std::make_shared<const LinearEncoder>(input, weight.name, settings.type, groupSize, scaleType);
    const Layout& layout = layoutOf(settings.type);
    weight.values = roundTrip(encoder, makeKey(layout.name, groupSize, scaleType));
    weight.packing =
        std::make_shared<Packing>(Packing{std::string(layout.name), layout.storage, modelType,
                                          fixedParts(settings.type, input->shape()), encoder, settings.groupSize});
}

} // namespace ws
