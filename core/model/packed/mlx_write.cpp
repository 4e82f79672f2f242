#include "model/packed/mlx_write.h"

#include "compute/cpu/kernels.h"
#include "model/packed/searched_encoder.h"
#include "tensor/quantized.h"

#include <cmath>

namespace ws {
namespace {

struct MlxFormat {
    std::string name;
    int bits;
    int64_t group;
    DType scaleType; ///< The model's own, since MLX computes in the wider of the two

    RoundingScheme scheme() const {
        return {.highest = static_cast<float>((1 << bits) - 1),
                .group = group,
                .hasOrigin = true,
                .precision = scaleType == DType::F16    ? float16Precision
                             : scaleType == DType::BF16 ? bfloat16Precision
                                                        : float32Precision};
    }

    std::string stored(const std::vector<float>& numbers) const {
        const ElementType& type = elementType(scaleType);
        std::string bytes(numbers.size() * static_cast<size_t>(type.bytes), '\0');
        for (auto* out = reinterpret_cast<std::byte*>(bytes.data()); const float number : numbers) {
            if (!type.fromDouble(number, std::exchange(out, out + type.bytes)) || !std::isfinite(number)) {
                fail("'{}' holds magnitudes that overflow {}; mend the tensor or skip it.", name, type.name);
            }
        }
        return bytes;
    }

    std::vector<float> numbersIn(const std::string& bytes) const {
        std::vector<float> numbers(bytes.size() / static_cast<size_t>(bytesOf(scaleType)));
        cpu::toFloats(scaleType, reinterpret_cast<const std::byte*>(bytes.data()), std::ssize(numbers), numbers.data());
        return numbers;
    }

    PartBytes pack(std::span<const float> values, const StoredForm::Search& search) const {
        requireSearchable(values, name, "MLX's format");
        const Rounded rounded = search(scheme());
        std::vector<uint8_t> codes(values.size());
        std::ranges::transform(rounded.levels, codes.begin(), [](float level) { return static_cast<uint8_t>(level); });
        return {bitStreamOf(codes, bits), stored(rounded.steps), stored(rounded.origins)};
    }

    void decode(Range /*chunk*/, PartBytes& parts, const Encoder::Inspect& inspect) const {
        const std::vector<float> scales = numbersIn(parts[1]);
        const std::vector<float> biases = numbersIn(parts[2]);
        const auto valueOf = [&](int64_t element, unsigned code) {
            const auto index = static_cast<size_t>(element / group);
            return static_cast<float>(code * static_cast<double>(scales[index]) + biases[index]);
        };
        const auto decodePiece = [&](Range piece, float* out) {
            for (int64_t element = piece.first; element < piece.end(); ++element) {
                *out++ = valueOf(element, codeInStream(parts[0], element, bits));
            }
        };
        const auto levelsAt = [&](int64_t element) {
            std::vector<float> levels(size_t{1} << bits);
            std::ranges::generate(levels, [&, code = 0U]() mutable { return valueOf(element, code++); });
            return levels;
        };
        inspect({decodePiece, levelsAt, nullptr});
    }
};

Json mlxSettingsOf(const Packing& packing) {
    return {
        {"group_size", packing.blockSize}, {"bits", parseSize(packing.type.substr(3)).value_or(0)}, {"mode", "affine"}};
}

} // namespace

void packAsMlx(Weight& weight, int bits, int64_t group) {
    const TensorPtr input = encodable(weight.values);
    const MlxFormat format{weight.name, bits, group, input->dtype()};
    const auto [rows, columns] = asMatrix(input->shape());
    const EncoderPtr encoder =
        searchedEncoder(input, group,
                        {{"", DType::U32, {rows, columns * bits / wordBits}},
                         {"scales", format.scaleType, {rows, columns / group}},
                         {"biases", format.scaleType, {rows, columns / group}}},
                        [format](Job&) {
                            const StoredForm::Stride perGroup{format.group, bytesOf(format.scaleType)};
                            return StoredForm{{{8, format.bits}, perGroup, perGroup},
                                              format.scheme(),
                                              std::bind_front(&MlxFormat::pack, format),
                                              std::bind_front(&MlxFormat::decode, format)};
                        });
    weight.values = roundTrip(encoder, makeKey("mlx", bits, group));
    weight.packing = std::make_shared<const Packing>(
        Packing{fmt::format("mlx{}", bits), DType::U32, format.scaleType, {}, encoder, group});
}

Json mlxQuantizationConfig(const Model& model) {
    std::vector<std::pair<std::string, Json>> layers;
    std::map<Json, int64_t> uses;
    for (const Weight& weight : model.weights) {
        if (weight.packing && !weight.isDropped) {
            ++uses[layers.emplace_back(moduleOf(weight.name), mlxSettingsOf(*weight.packing)).second];
        }
    }
    const Json usual = std::ranges::max_element(uses, {}, [](const auto& use) { return use.second; })->first;
    Json config = usual;
    for (const auto& [module, settings] : layers) {
        if (settings != usual) {
            config[module] = settings;
        }
    }
    return config;
}

} // namespace ws
