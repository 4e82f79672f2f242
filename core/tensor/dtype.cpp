#include "tensor/dtype.h"

#include "tensor/float_bits.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace ws {
namespace {

static_assert(std::endian::native == std::endian::little, "Elements are used as files store them.");

constexpr float notANumber = std::numeric_limits<float>::quiet_NaN();

// A codec names how an element is stored, and converts it to and from a number.

template <typename Number>
struct Plain {
    using Stored = Number;
    static Number decode(Stored element) { return element; }
    static bool encode(double value, Stored& out) {
        using Limits = std::numeric_limits<Number>;
        if constexpr (Limits::is_integer) {
            const bool inRange = value >= static_cast<double>(Limits::min()) && value < std::ldexp(1.0, Limits::digits);
            if (!inRange || value != std::trunc(value)) {
                return false;
            }
        }
        out = static_cast<Number>(value);
        return std::isfinite(static_cast<double>(out)) == std::isfinite(value);
    }
};

struct Boolean {
    using Stored = uint8_t;
    static int decode(Stored element) { return element != 0 ? 1 : 0; }
    static bool encode(double value, Stored& out) {
        out = value != 0 ? 1 : 0;
        return value == 0 || value == 1;
    }
};

template <typename Part>
struct Complex {
    using Stored = std::array<Part, 2>;
    static Part decode(Stored element) { return std::hypot(element[0], element[1]); }
    static bool encode(double value, Stored& out) {
        out[1] = 0;
        return Plain<Part>::encode(value, out[0]);
    }
};

template <float (*Widen)(uint16_t), uint16_t (*Narrow)(float)>
struct Half {
    using Stored = uint16_t;
    static float decode(Stored element) { return Widen(element); }
    static bool encode(double value, Stored& out) {
        out = Narrow(static_cast<float>(value));
        return std::isfinite(Widen(out)) == std::isfinite(value);
    }
};

float minifloat(uint8_t bits, int mantissaBits, int bias) {
    const int exponent = (bits & 0x7F) >> mantissaBits;
    const int mantissa = (bits & ((1 << mantissaBits) - 1)) | (exponent > 0 ? 1 << mantissaBits : 0);
    const float magnitude = std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissaBits);
    return (bits & 0x80) != 0 ? -magnitude : magnitude;
}

float e4m3(uint8_t bits) {
    return (bits & 0x7F) == 0x7F ? notANumber : minifloat(bits, 3, 7);
}
float e5m2(uint8_t bits) {
    return float16ToFloat(static_cast<uint16_t>(bits << 8));
}
float e4m3Fnuz(uint8_t bits) {
    return bits == 0x80 ? notANumber : minifloat(bits, 3, 8);
}
float e5m2Fnuz(uint8_t bits) {
    return bits == 0x80 ? notANumber : minifloat(bits, 2, 16);
}
float e8m0(uint8_t bits) {
    return bits == 0xFF ? notANumber : std::ldexp(1.0F, bits - 127);
}

template <float (*Widen)(uint8_t)>
struct Float8 {
    using Stored = uint8_t;
    static float decode(Stored element) {
        static const auto table = [] {
            std::array<float, 256> values{};
            for (size_t bits = 0; bits < values.size(); ++bits) {
                values[bits] = Widen(static_cast<uint8_t>(bits));
            }
            return values;
        }();
        return table[element];
    }
    /// Takes only values that the type holds exactly: it has so few values that the nearest can be far off.
    static bool encode(double value, Stored& out) {
        for (int bits = 0; bits < 256; ++bits) {
            out = static_cast<Stored>(bits);
            if (decode(out) == value || (std::isnan(value) && std::isnan(decode(out)))) {
                return true;
            }
        }
        return false;
    }
};

template <typename Codec, typename Number>
void decodeAll(const std::byte* elements, int64_t count, Number* out) {
    for (int64_t index = 0; index < count; ++index) {
        typename Codec::Stored element;
        std::memcpy(&element, elements + index * int64_t{sizeof element}, sizeof element);
        out[index] = static_cast<Number>(Codec::decode(element));
    }
}

template <typename Codec>
bool encodeOne(double value, std::byte* out) {
    typename Codec::Stored element{};
    const bool held = Codec::encode(value, element);
    std::memcpy(out, &element, sizeof element);
    return held;
}

template <typename Codec>
constexpr ElementType row(DType id, NumberKind kind, std::string_view name, std::string_view safetensors,
                          std::string_view torchStorage, std::string_view npy) {
    return {id,
            kind,
            sizeof(typename Codec::Stored),
            name,
            safetensors,
            torchStorage,
            npy,
            decodeAll<Codec, float>,
            decodeAll<Codec, double>,
            encodeOne<Codec>};
}

constexpr auto real = NumberKind::Float;
constexpr auto integer = NumberKind::Integer;

constexpr std::array table{
    row<Plain<double>>(DType::F64, real, "float64", "F64", "DoubleStorage", "<f8"),
    row<Plain<float>>(DType::F32, real, "float32", "F32", "FloatStorage", "<f4"),
    row<Half<float16ToFloat, floatToFloat16>>(DType::F16, real, "float16", "F16", "HalfStorage", "<f2"),
    row<Half<bfloat16ToFloat, floatToBfloat16>>(DType::BF16, real, "bfloat16", "BF16", "BFloat16Storage", ""),
    row<Float8<e4m3>>(DType::F8E4M3, real, "float8_e4m3fn", "F8_E4M3", "", ""),
    row<Float8<e5m2>>(DType::F8E5M2, real, "float8_e5m2", "F8_E5M2", "", ""),
    row<Float8<e4m3Fnuz>>(DType::F8E4M3Fnuz, real, "float8_e4m3fnuz", "F8_E4M3FNUZ", "", ""),
    row<Float8<e5m2Fnuz>>(DType::F8E5M2Fnuz, real, "float8_e5m2fnuz", "F8_E5M2FNUZ", "", ""),
    row<Float8<e8m0>>(DType::F8E8M0, real, "float8_e8m0fnu", "F8_E8M0", "", ""),
    row<Plain<int64_t>>(DType::I64, integer, "int64", "I64", "LongStorage", "<i8"),
    row<Plain<int32_t>>(DType::I32, integer, "int32", "I32", "IntStorage", "<i4"),
    row<Plain<int16_t>>(DType::I16, integer, "int16", "I16", "ShortStorage", "<i2"),
    row<Plain<int8_t>>(DType::I8, integer, "int8", "I8", "CharStorage", "|i1"),
    row<Plain<uint64_t>>(DType::U64, integer, "uint64", "U64", "", "<u8"),
    row<Plain<uint32_t>>(DType::U32, integer, "uint32", "U32", "", "<u4"),
    row<Plain<uint16_t>>(DType::U16, integer, "uint16", "U16", "", "<u2"),
    row<Plain<uint8_t>>(DType::U8, integer, "uint8", "U8", "ByteStorage", "|u1"),
    row<Boolean>(DType::Bool, NumberKind::Boolean, "bool", "BOOL", "BoolStorage", "|b1"),
    row<Complex<float>>(DType::C64, NumberKind::Complex, "complex64", "C64", "ComplexFloatStorage", "<c8"),
    row<Complex<double>>(DType::C128, NumberKind::Complex, "complex128", "", "ComplexDoubleStorage", "<c16"),
};

static_assert(std::ranges::is_sorted(table, {}, &ElementType::id) &&
                  table.size() == static_cast<size_t>(table.back().id) + 1,
              "A DType is its row's index.");

} // namespace

std::span<const ElementType> elementTypes() {
    return table;
}

const ElementType& elementType(DType id) {
    return table[static_cast<size_t>(id)];
}

const ElementType* findElementType(std::string_view ElementType::* column, std::string_view text) {
    const auto found = std::ranges::find(elementTypes(), text, column);
    return text.empty() || found == elementTypes().end() ? nullptr : &*found;
}

} // namespace ws
