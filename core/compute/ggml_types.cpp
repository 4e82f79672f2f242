#include "compute/ggml_types.h"

#include "compute/cpu/ggml_kernels.h"
#include "compute/cpu/rounding_kernels.h"
#include "compute/ggml_packing.h"

#include <array>
#include <cmath>

namespace ws {
namespace {

using ggml::Half;
using ggml::Plane;

// The types that are only read. Each struct is a block as files hold it, and `decode` multiplies in ggml's order so
// that the floats are the same.

template <size_t Count>
using Bytes = std::array<uint8_t, Count>;
template <size_t Count>
using SignedBytes = std::array<int8_t, Count>;

/// value = scale × code(index)
template <int Length, typename Code>
void fillScaled(float* out, float scale, const Code& code) {
    for (int index = 0; index < Length; ++index) {
        out[index] = scale * static_cast<float>(code(index));
    }
}

struct Q81 {
    Half scale;
    Half sum;
    SignedBytes<32> codes;

    void decode(float* out) const {
        fillScaled<32>(out, scale.value(), [&](int index) { return codes[static_cast<size_t>(index)]; });
    }
};

struct Q8K {
    float scale;
    SignedBytes<256> codes;
    Bytes<32> sums;

    void decode(float* out) const {
        fillScaled<256>(out, scale, [&](int index) { return codes[static_cast<size_t>(index)]; });
    }
};

/// A byte is a fraction of 256 whose leading base-3 digits are the codes: five in each of 32 and 16 bytes, then four
/// in each of 4.
struct Tq10 {
    Bytes<52> fractions;
    Half scale;

    void decode(float* out) const {
        const uint8_t* bytes = fractions.data();
        for (const auto& [count, digits] : {std::pair{32, 5}, {16, 5}, {4, 4}}) {
            for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
                for (int index = 0; index < count; ++index) {
                    *out++ = scale.value() * static_cast<float>(((bytes[index] * power & 255) * 3 >> 8) - 1);
                }
            }
            bytes += count;
        }
    }
};

struct Tq20 {
    Plane<2, 32, 256> codes;
    Half scale;

    void decode(float* out) const {
        fillScaled<256>(out, scale.value(), [&](int index) { return codes[index] - 1; });
    }
};

struct Q10 {
    Half scale;
    Plane<1, 1, 128> signs;

    void decode(float* out) const {
        fillScaled<128>(out, scale.value(), [&](int index) { return 2 * signs[index] - 1; });
    }
};

struct Q20 {
    Half scale;
    Plane<2, 1, 64> codes;

    void decode(float* out) const {
        fillScaled<64>(out, scale.value(), [&](int index) { return codes[index] - 1; });
    }
};

/// ggml keeps E2M1 values as integers, twice as large, and halves the scale.
int doubledE2m1(int code) {
    return static_cast<int>(2 * e2m1(static_cast<unsigned>(code)));
}

struct Mxfp4 {
    uint8_t exponent;
    Plane<4, 16, 32> codes;

    void decode(float* out) const {
        fillScaled<32>(out, std::ldexp(1.0F, exponent - 128), [&](int index) { return doubledE2m1(codes[index]); });
    }
};

struct Nvfp4 {
    Bytes<4> scales; // E4M3 without a sign, where the pattern of NaN means zero.
    Plane<4, 8, 64> codes;

    void decode(float* out) const {
        for (int group = 0; group < 4; ++group, out += 16) {
            const int bits = scales[static_cast<size_t>(group)];
            const int exponent = bits >> 3 & 15;
            const auto mantissa = static_cast<float>((bits & 7) | (exponent > 0 ? 8 : 0));
            const float step = bits == 0x7F ? 0 : std::ldexp(mantissa, std::max(exponent, 1) - 11);
            fillScaled<16>(out, step, [&](int index) { return doubledE2m1(codes[16 * group + index]); });
        }
    }
};

/// Swaps the halves that start at the given bytes of each block, and decodes.
template <typename Block, int64_t Elements, size_t... SwappedHalves>
void decodeBlocks(const uint8_t* bytes, int64_t count, float* out) {
    for (; count > 0; --count, bytes += sizeof(Block), out += Elements) {
        Block block;
        auto* own = reinterpret_cast<uint8_t*>(&block);
        std::memcpy(own, bytes, sizeof block);
        (std::swap(own[SwappedHalves], own[SwappedHalves + 1]), ...);
        if constexpr (requires { block.decode(out); }) {
            block.decode(out);
        } else {
            ggml::decodeBlock(block, out);
        }
    }
}

template <typename Block>
bool encodeScalar(const float* values, int64_t count, uint8_t* out) {
    return ggml::encodeBlocks(values, count, reinterpret_cast<Block*>(out));
}

template <typename Block>
bool encodeVectors(const float* values, int64_t count, uint8_t* out) {
    return (Block::isSearched ? cpu::searchGgmlBlocks : cpu::roundGgmlBlocks)(Block::id, values, count, out);
}

template <typename Block>
void decodeVectors(const uint8_t* bytes, int64_t count, float* out) {
    cpu::decodeGgmlBlocks(Block::id, bytes, count, out);
}

template <typename Block>
bool encodeByCodebook(const float* values, int64_t count, uint8_t* out) {
    return encodeByImportance(*findGgmlType(Block::id), values, nullptr, count, out);
}

template <typename Block>
std::vector<float> levelsIn(const uint8_t* block, int64_t element) {
    return ggml::levelsAt(*reinterpret_cast<const Block*>(block), static_cast<int>(element));
}

template <typename Block>
bool packBlocks(const Rounded& rounded, uint8_t* out) {
    bool fits = true;
    for (size_t index = 0; fits && index < rounded.scales.size(); ++index) {
        fits = ggml::packBlock(rounded, index, reinterpret_cast<Block*>(out)[index]);
    }
    return fits;
}

template <typename Block>
constexpr GgmlEncoder encoderOf{Block::group,
                                encodeVectors<Block>,
                                levelsIn<Block>,
                                encodeScalar<Block>,
                                decodeBlocks<Block, Block::elements>,
                                ggml::schemeOf<Block>,
                                packBlocks<Block>};

template <ggml::IndexesCodebook Block>
constexpr GgmlEncoder encoderOf<Block>{Block::group,
                                       encodeByCodebook<Block>,
                                       levelsIn<Block>,
                                       nullptr,
                                       decodeBlocks<Block, Block::elements>,
                                       ggml::codebookSchemeOf<Block>,
                                       packBlocks<Block>};

template <typename Block, int64_t Size>
constexpr GgmlType indexed(std::string_view name) {
    static_assert(sizeof(Block) == Size);
    return {Block::id,        name, std::nullopt, {Block::elements, Size, encoderOf<Block>.decodeReference}, nullptr,
            &encoderOf<Block>};
}

/// `Halves` are the bytes at which a big-endian block has them, if there is such a block.
template <typename Block, int64_t Size, size_t... Halves>
constexpr GgmlType written(std::string_view name) {
    static_assert(sizeof(Block) == Size);
    GgmlType type{Block::id, name, std::nullopt, {Block::elements, Size, decodeVectors<Block>}};
    if constexpr (sizeof...(Halves) > 0) {
        type.decodeBigEndian = decodeBlocks<Block, Block::elements, Halves...>;
    }
    type.encoder = &encoderOf<Block>;
    return type;
}

template <typename Block, int64_t Elements, int64_t Size>
constexpr GgmlType blocks(uint32_t id, std::string_view name, BlockDecoder bigEndian = nullptr) {
    static_assert(sizeof(Block) == Size);
    return {id, name, std::nullopt, {Elements, Size, decodeBlocks<Block, Elements>}, bigEndian};
}

constexpr GgmlType plain(uint32_t id, DType dtype, int64_t bytes) {
    return {id, "", dtype, {1, bytes, nullptr}};
}

constexpr std::array ggmlTypeTable{
    plain(0, DType::F32, 4),
    plain(1, DType::F16, 2),
    written<ggml::Q40, 18, 0>("q4_0"),
    written<ggml::Q41, 20>("q4_1"),
    written<ggml::Q50, 22>("q5_0"),
    written<ggml::Q51, 24>("q5_1"),
    written<ggml::Q80, 34, 0>("q8_0"),
    blocks<Q81, 32, 36>(9, "q8_1"),
    written<ggml::Q2K, 84>("q2_k"),
    written<ggml::Q3K, 110>("q3_k"),
    written<ggml::Q4K, 144, 0, 2>("q4_k"),
    written<ggml::Q5K, 176>("q5_k"),
    written<ggml::Q6K, 210, 208>("q6_k"),
    blocks<Q8K, 256, 292>(15, "q8_k"),
    indexed<ggml::Iq2Xxs, 66>("iq2_xxs"),
    indexed<ggml::Iq2Xs, 74>("iq2_xs"),
    indexed<ggml::Iq3Xxs, 98>("iq3_xxs"),
    indexed<ggml::Iq1S, 50>("iq1_s"),
    written<ggml::Iq4Nl, 18>("iq4_nl"),
    indexed<ggml::Iq3S, 110>("iq3_s"),
    indexed<ggml::Iq2S, 82>("iq2_s"),
    written<ggml::Iq4Xs, 136>("iq4_xs"),
    plain(24, DType::I8, 1),
    plain(25, DType::I16, 2),
    plain(26, DType::I32, 4),
    plain(27, DType::I64, 8),
    plain(28, DType::F64, 8),
    indexed<ggml::Iq1M, 56>("iq1_m"),
    plain(30, DType::BF16, 2),
    blocks<Tq10, 256, 54>(34, "tq1_0"),
    blocks<Tq20, 256, 66>(35, "tq2_0"),
    blocks<Mxfp4, 32, 17>(39, "mxfp4", decodeBlocks<Mxfp4, 32>),
    blocks<Nvfp4, 64, 36>(40, "nvfp4", decodeBlocks<Nvfp4, 64>),
    blocks<Q10, 128, 18>(41, "q1_0"),
    blocks<Q20, 64, 18>(42, "q2_0"),
};

} // namespace

bool encodeByImportance(const GgmlType& type, const float* values, const float* importance, int64_t blocks,
                        uint8_t* out) {
    const RoundingScheme scheme = type.encoder->scheme();
    const int64_t batch = cpu::roundingBatch * 256 / scheme.block();
    for (int64_t block = 0; block < blocks; block += batch) {
        const int64_t count = std::min(batch, blocks - block);
        const int64_t first = block * scheme.block();
        if (!canBeSearched({values + first, static_cast<size_t>(count * scheme.block())})) {
            return false;
        }
        Rounded rounded(scheme, count * scheme.block());
        cpu::roundByImportance(scheme, values + first, importance != nullptr ? importance + first : nullptr, count,
                               rounded);
        if (!type.encoder->pack(rounded, out + block * type.codec.bytes)) {
            return false;
        }
    }
    return true;
}

std::span<const GgmlType> ggmlTypes() {
    return ggmlTypeTable;
}

const GgmlType* findGgmlType(uint32_t id) {
    const auto* found = std::ranges::find(ggmlTypeTable, id, &GgmlType::id);
    return found == ggmlTypeTable.end() ? nullptr : found;
}

const GgmlType* findGgmlType(std::string_view name) {
    const auto* found = std::ranges::find(ggmlTypeTable, name, &GgmlType::name);
    return name.empty() || found == ggmlTypeTable.end() ? nullptr : found;
}

} // namespace ws
