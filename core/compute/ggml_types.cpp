#include "compute/ggml_types.h"

#include "tensor/float_bits.h"

#include <array>
#include <cmath>

namespace ws {
namespace {

// Each struct is a block as files hold it, and `decode` multiplies in ggml's order so that the floats are the same.

template <size_t Count>
using Bytes = std::array<uint8_t, Count>;
template <size_t Count>
using SignedBytes = std::array<int8_t, Count>;

struct Half {
    Bytes<2> bytes;

    float value() const { return float16ToFloat(static_cast<uint16_t>(bytes[0] | bytes[1] << 8)); }
};

/// Codes of `Bits` bits are dealt out over `Stride` bytes: first to the lowest bits of each, then to the next bits,
/// and when those bytes are full, over the next `Stride`.
template <int Bits, int Stride>
int dealt(const uint8_t* bytes, int index) {
    constexpr int perByte = 8 / Bits;
    return bytes[index / (Stride * perByte) * Stride + index % Stride] >> (index / Stride % perByte * Bits) &
           ((1 << Bits) - 1);
}

/// Fills `Groups` runs of `Length` values. `groupOf(group)` gives the function from an index to its value.
template <int Groups, int Length, typename GroupOf>
void fill(float* out, const GroupOf& groupOf) {
    for (int group = 0; group < Groups; ++group) {
        const auto valueAt = groupOf(group);
        for (int index = group * Length; index < (group + 1) * Length; ++index) {
            out[index] = valueAt(index);
        }
    }
}

/// value = scale × code(index)
template <int Length, typename Code>
void fillScaled(float* out, float scale, const Code& code) {
    for (int index = 0; index < Length; ++index) {
        out[index] = scale * static_cast<float>(code(index));
    }
}

void addToAll(float* out, int count, float offset) {
    std::transform(out, out + count, out, [offset](float value) { return value + offset; });
}

int fiveBits(const Bytes<16>& low, const Bytes<4>& high, int index) {
    return dealt<4, 16>(low.data(), index) | dealt<1, 1>(high.data(), index) << 4;
}

struct Q40 {
    Half scale;
    Bytes<16> codes;

    void decode(float* out) const {
        fillScaled<32>(out, scale.value(), [&](int index) { return dealt<4, 16>(codes.data(), index) - 8; });
    }
};

struct Q41 {
    Half scale;
    Half minimum;
    Bytes<16> codes;

    void decode(float* out) const {
        fillScaled<32>(out, scale.value(), [&](int index) { return dealt<4, 16>(codes.data(), index); });
        addToAll(out, 32, minimum.value());
    }
};

struct Q50 {
    Half scale;
    Bytes<4> high;
    Bytes<16> low;

    void decode(float* out) const {
        fillScaled<32>(out, scale.value(), [&](int index) { return fiveBits(low, high, index) - 16; });
    }
};

struct Q51 {
    Half scale;
    Half minimum;
    Bytes<4> high;
    Bytes<16> low;

    void decode(float* out) const {
        fillScaled<32>(out, scale.value(), [&](int index) { return fiveBits(low, high, index); });
        addToAll(out, 32, minimum.value());
    }
};

/// Q8_0 has one leading half, and Q8_1 a second with the block's sum.
template <size_t Halves>
struct Q8 {
    std::array<Half, Halves> scaleAndSum;
    SignedBytes<32> codes;

    void decode(float* out) const {
        fillScaled<32>(out, scaleAndSum[0].value(), [&](int index) { return codes[static_cast<size_t>(index)]; });
    }
};

// The K types have 256 values in groups of 16 or 32, and each group's scale is itself quantized.

struct Q2K {
    Bytes<16> scalesAndMinima;
    Bytes<64> codes;
    Half scale;
    Half minimumScale;

    void decode(float* out) const {
        fill<16, 16>(out, [&](int group) {
            const int both = scalesAndMinima[static_cast<size_t>(group)];
            const float step = scale.value() * static_cast<float>(both & 15);
            const float minimum = minimumScale.value() * static_cast<float>(both >> 4);
            return
                [=, this](int index) { return step * static_cast<float>(dealt<2, 32>(codes.data(), index)) - minimum; };
        });
    }
};

struct Q3K {
    Bytes<32> high;
    Bytes<64> low;
    Bytes<8> scalesLow;
    Bytes<4> scalesHigh;
    Half scale;

    void decode(float* out) const {
        fill<16, 16>(out, [&](int group) {
            const int level = dealt<4, 8>(scalesLow.data(), group) | dealt<2, 4>(scalesHigh.data(), group) << 4;
            return [step = scale.value() * static_cast<float>(level - 32), this](int index) {
                return step * static_cast<float>(
                                  (dealt<2, 32>(low.data(), index) | dealt<1, 32>(high.data(), index) << 2) - 4);
            };
        });
    }
};

/// Eight scales and eight minima of 6 bits. The first four of each have a byte, whose top bits belong to the last
/// four; the rest of those share the final four bytes.
struct KScales {
    Half scale;
    Half minimumScale;
    Bytes<12> packed;

    template <typename Code>
    void decode(float* out, const Code& code) const {
        fill<8, 32>(out, [&](int group) {
            const auto sixBits = [&](size_t firstByte, int shift) {
                const auto at = static_cast<size_t>(group);
                return static_cast<float>(at < 4
                                              ? packed[firstByte + at] & 63
                                              : (packed[at + 4] >> shift & 15) | packed[firstByte + at - 4] >> 6 << 4);
            };
            const float step = scale.value() * sixBits(0, 0);
            const float minimum = minimumScale.value() * sixBits(4, 4);
            return [=](int index) { return step * static_cast<float>(code(index)) - minimum; };
        });
    }
};

struct Q4K {
    KScales scales;
    Bytes<128> codes;

    void decode(float* out) const {
        scales.decode(out, [&](int index) { return dealt<4, 32>(codes.data(), index); });
    }
};

struct Q5K {
    KScales scales;
    Bytes<32> high;
    Bytes<128> low;

    void decode(float* out) const {
        scales.decode(
            out, [&](int index) { return dealt<4, 32>(low.data(), index) | dealt<1, 32>(high.data(), index) << 4; });
    }
};

struct Q6K {
    Bytes<128> low;
    Bytes<64> high;
    SignedBytes<16> scales;
    Half scale;

    void decode(float* out) const {
        fill<16, 16>(out, [&](int group) {
            return [step = scale.value() * static_cast<float>(scales[static_cast<size_t>(group)]), this](int index) {
                return step * static_cast<float>(
                                  (dealt<4, 64>(low.data(), index) | dealt<2, 32>(high.data(), index) << 4) - 32);
            };
        });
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

int iq4Level(const uint8_t* codes, int index) {
    static constexpr SignedBytes<16> levels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    return levels[static_cast<size_t>(dealt<4, 16>(codes, index))];
}

struct Iq4Nl {
    Half scale;
    Bytes<16> codes;

    void decode(float* out) const {
        fillScaled<32>(out, scale.value(), [&](int index) { return iq4Level(codes.data(), index); });
    }
};

struct Iq4Xs {
    Half scale;
    Bytes<2> scalesHigh;
    Bytes<4> scalesLow;
    Bytes<128> codes;

    void decode(float* out) const {
        fill<8, 32>(out, [&](int group) {
            const int level = dealt<4, 1>(scalesLow.data(), group) | dealt<2, 1>(scalesHigh.data(), group) << 4;
            return [step = scale.value() * static_cast<float>(level - 32), this](int index) {
                return step * static_cast<float>(iq4Level(codes.data(), index));
            };
        });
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
    Bytes<64> codes;
    Half scale;

    void decode(float* out) const {
        fillScaled<256>(out, scale.value(), [&](int index) { return dealt<2, 32>(codes.data(), index) - 1; });
    }
};

/// ggml keeps E2M1 values as integers, twice as large, and halves the scale.
int doubledE2m1(int code) {
    return static_cast<int>(2 * e2m1(static_cast<unsigned>(code)));
}

struct Mxfp4 {
    uint8_t exponent;
    Bytes<16> codes;

    void decode(float* out) const {
        fillScaled<32>(out, std::ldexp(1.0F, exponent - 128),
                       [&](int index) { return doubledE2m1(dealt<4, 16>(codes.data(), index)); });
    }
};

struct Nvfp4 {
    Bytes<4> scales; // E4M3 without a sign, where the pattern of NaN means zero.
    Bytes<32> codes;

    void decode(float* out) const {
        fill<4, 16>(out, [&](int group) {
            const int bits = scales[static_cast<size_t>(group)];
            const int exponent = bits >> 3 & 15;
            const auto mantissa = static_cast<float>((bits & 7) | (exponent > 0 ? 8 : 0));
            const float step = bits == 0x7F ? 0 : std::ldexp(mantissa, std::max(exponent, 1) - 11);
            return [=, this](int index) {
                return step * static_cast<float>(doubledE2m1(dealt<4, 8>(codes.data(), index)));
            };
        });
    }
};

/// Swaps the halves that start at the given bytes, and decodes.
template <typename Block, size_t... SwappedHalves>
void decodeBlock(const uint8_t* bytes, float* out) {
    Block block;
    auto* own = reinterpret_cast<uint8_t*>(&block);
    std::memcpy(own, bytes, sizeof block);
    (std::swap(own[SwappedHalves], own[SwappedHalves + 1]), ...);
    block.decode(out);
}

template <typename Block, int64_t Elements, int64_t Size>
constexpr GgmlType blocks(uint32_t id, std::string_view name, decltype(GgmlType::decodeBigEndian) bigEndian = nullptr) {
    static_assert(sizeof(Block) == Size);
    return {id, name, std::nullopt, {Elements, Size, decodeBlock<Block>}, bigEndian};
}

constexpr GgmlType plain(uint32_t id, DType dtype, int64_t bytes) {
    return {id, "", dtype, {1, bytes, nullptr}};
}

constexpr GgmlType undecoded(uint32_t id, std::string_view name, int64_t bytes, int64_t elements = 256) {
    return {id, name, std::nullopt, {elements, bytes, nullptr}};
}

constexpr std::array table{
    plain(0, DType::F32, 4),
    plain(1, DType::F16, 2),
    blocks<Q40, 32, 18>(2, "q4_0", decodeBlock<Q40, 0>),
    blocks<Q41, 32, 20>(3, "q4_1"),
    blocks<Q50, 32, 22>(6, "q5_0"),
    blocks<Q51, 32, 24>(7, "q5_1"),
    blocks<Q8<1>, 32, 34>(8, "q8_0", decodeBlock<Q8<1>, 0>),
    blocks<Q8<2>, 32, 36>(9, "q8_1"),
    blocks<Q2K, 256, 84>(10, "q2_k"),
    blocks<Q3K, 256, 110>(11, "q3_k"),
    blocks<Q4K, 256, 144>(12, "q4_k", decodeBlock<Q4K, 0, 2>),
    blocks<Q5K, 256, 176>(13, "q5_k"),
    blocks<Q6K, 256, 210>(14, "q6_k", decodeBlock<Q6K, 208>),
    blocks<Q8K, 256, 292>(15, "q8_k"),
    undecoded(16, "iq2_xxs", 66),
    undecoded(17, "iq2_xs", 74),
    undecoded(18, "iq3_xxs", 98),
    undecoded(19, "iq1_s", 50),
    blocks<Iq4Nl, 32, 18>(20, "iq4_nl"),
    undecoded(21, "iq3_s", 110),
    undecoded(22, "iq2_s", 82),
    blocks<Iq4Xs, 256, 136>(23, "iq4_xs"),
    plain(24, DType::I8, 1),
    plain(25, DType::I16, 2),
    plain(26, DType::I32, 4),
    plain(27, DType::I64, 8),
    plain(28, DType::F64, 8),
    undecoded(29, "iq1_m", 56),
    plain(30, DType::BF16, 2),
    blocks<Tq10, 256, 54>(34, "tq1_0"),
    blocks<Tq20, 256, 66>(35, "tq2_0"),
    blocks<Mxfp4, 32, 17>(39, "mxfp4", decodeBlock<Mxfp4>),
    blocks<Nvfp4, 64, 36>(40, "nvfp4", decodeBlock<Nvfp4>),
    undecoded(41, "q1_0", 18, 128),
};

} // namespace

const GgmlType* findGgmlType(uint32_t id) {
    const auto* found = std::ranges::find(table, id, &GgmlType::id);
    return found == table.end() ? nullptr : found;
}

} // namespace ws
