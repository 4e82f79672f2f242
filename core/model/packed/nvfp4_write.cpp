#include "model/packed/nvfp4_write.h"

#include "compute/linear_codes.h"
#include "model/packed/searched_encoder.h"
#include "tensor/microscaling.h"
#include "tensor/quantized.h"

namespace ws {
namespace {

constexpr unsigned e2m1Codes = 16;

struct Nvfp4Format {
    std::string name;
    float globalScale;

    float stepOf(uint32_t scaleCode) const { return static_cast<float>(fp8Value(scaleCode) * (1.0 / globalScale)); }

    RoundingScheme scheme() const {
        RoundingScheme scheme{.levels = RoundingScheme::Levels::Table,
                              .lowest = -6,
                              .highest = 6,
                              .group = nvfp4Group,
                              .precision = float32Precision};
        for (unsigned code = 0; code < e2m1Codes; ++code) {
            scheme.table.push_back(e2m1(code));
        }
        std::ranges::sort(scheme.table);
        scheme.nearestStep = [*this](int64_t /*group*/, float step) { return stepOf(fp8Code(step * globalScale)); };
        return scheme;
    }

    static uint8_t codeOf(float level) {
        // Twice the magnitudes are 0, 1, 2, 3, 4, 6, 8 and 12.
        constexpr std::array<uint8_t, 13> byDouble{0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 6, 6, 7};
        return static_cast<uint8_t>(byDouble.at(static_cast<size_t>(2 * std::abs(level))) | (level < 0 ? 8 : 0));
    }

    PartBytes pack(std::span<const float> values, const StoredForm::Search& search) const {
        requireSearchable(values, name, "NVFP4");
        const Rounded rounded = search(scheme());
        std::vector<uint8_t> codes(values.size());
        std::ranges::transform(rounded.levels, codes.begin(), codeOf);
        std::string scales(rounded.steps.size(), '\0');
        std::ranges::transform(rounded.steps, scales.begin(),
                               [this](float step) { return static_cast<char>(fp8Code(step * globalScale)); });
        return {bitStreamOf(codes, 4), scales};
    }

    void decode(Range /*chunk*/, PartBytes& parts, const Encoder::Inspect& inspect) const {
        const auto valueOf = [&](int64_t element, unsigned code) {
            return e2m1(code) * stepOf(static_cast<uint8_t>(parts[1][static_cast<size_t>(element / nvfp4Group)]));
        };
        const auto decodePiece = [&](Range piece, float* out) {
            for (int64_t element = piece.first; element < piece.end(); ++element) {
                *out++ = valueOf(element, codeInStream(parts[0], element, 4));
            }
        };
        const auto levelsAt = [&](int64_t element) {
            std::vector<float> levels(e2m1Codes);
            std::ranges::generate(levels, [&, code = 0U]() mutable { return valueOf(element, code++); });
            return levels;
        };
        inspect({decodePiece, levelsAt, nullptr});
    }
};

} // namespace

float nvfp4GlobalScale(double largestMagnitude) {
    return static_cast<float>(largestMagnitude > 1e-30 ? largestFp8 * 4 / largestMagnitude : 1);
}

void packAsNvfp4(Weight& weight, const TensorPtr& globalScale) {
    const TensorPtr input = encodable(weight.values);
    const auto [rows, columns] = asMatrix(input->shape());
    const EncoderPtr encoder = searchedEncoder(
        input, nvfp4Group,
        {{"_packed", DType::U8, {rows, columns / 2}}, {"_scale", DType::F8E4M3, {rows, columns / nvfp4Group}}},
        [name = weight.name, globalScale](Job& job) {
            Nvfp4Format format{name, 0};
            globalScale->prepare(job).values({0, 1}, reinterpret_cast<std::byte*>(&format.globalScale));
            return StoredForm{{{2, 1}, {nvfp4Group, 1}},
                              format.scheme(),
                              std::bind_front(&Nvfp4Format::pack, format),
                              std::bind_front(&Nvfp4Format::decode, format)};
        });
    weight.values = roundTrip(encoder, makeKey("nvfp4", globalScale->key()));
    weight.packing = std::make_shared<const Packing>(
        Packing{"nvfp4", DType::U8, input->dtype(), {{"_global_scale", globalScale}}, encoder, nvfp4Group});
}

} // namespace ws
