#include "formats/pytorch/scalars.h"

#include "base/text.h"
#include "formats/pytorch/import_risk.h"
#include "formats/pytorch/numpy_values.h"

#include "base/unicode.h"
#include "formats/decimal.h"
#include "formats/npy.h"
#include <bit>
#include <cmath>

namespace ws {
namespace {

using Kind = PickleValue::Kind;

constexpr size_t longestText = 100'000;
constexpr size_t longestArgument = 1024;
constexpr size_t mostArguments = 64;

/// JSON has no such numbers, so they are given as Python spells them.
Json realOf(double number) {
    if (std::isfinite(number)) {
        return number;
    }
    return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

/// As digits in a string, since readers of JSON would round a number.
std::string bigIntegerOf(std::string_view littleEndian) {
    constexpr size_t longest = 32;
    if (littleEndian.size() > longest) {
        return fmt::format("<an integer of {}>", countOf(std::ssize(littleEndian), "byte"));
    }
    std::vector<uint8_t> bytes(littleEndian.begin(), littleEndian.end());
    const bool isNegative = bytes.back() >= 0x80;
    if (isNegative) {
        unsigned carry = 1;
        for (uint8_t& byte : bytes) {
            carry += 0xFFU - byte;
            byte = static_cast<uint8_t>(carry);
            carry >>= 8;
        }
    }
    std::ranges::reverse(bytes);
    std::string digits;
    do {
        unsigned remainder = 0;
        for (uint8_t& byte : bytes) {
            remainder = remainder << 8 | byte;
            byte = static_cast<uint8_t>(remainder / 10);
            remainder %= 10;
        }
        digits += static_cast<char>('0' + remainder);
    } while (std::ranges::any_of(bytes, [](uint8_t byte) { return byte != 0; }));
    return (isNegative ? "-" : "") + std::string(digits.rbegin(), digits.rend());
}

std::string describeBytes(int64_t count) {
    return fmt::format("<{}>", countOf(count, "byte"));
}

std::optional<Json> constantOf(const PickleValue& value, size_t textBytes) {
    switch (value.kind) {
    case Kind::None:
        return Json();
    case Kind::Integer:
        return value.isBoolean ? Json(value.integer != 0) : Json(value.integer);
    case Kind::Real:
        return realOf(std::bit_cast<double>(value.integer));
    case Kind::Opaque:
        if (value.text.empty()) {
            return Json("<kept outside the pickle>");
        }
        return Json(
            value.isDecimal
                ? shortened(value.text.substr(0, value.text.size() - (value.text.ends_with('L') ? 1 : 0)), textBytes)
                : bigIntegerOf(value.text));
    case Kind::Text:
    case Kind::Global:
        return Json(shortened(value.text, textBytes));
    case Kind::Bytes:
        return Json(describeBytes(std::ssize(value.text)));
    default:
        return std::nullopt;
    }
}

/// The first few bytes that a value stands for, however the protocol writes them.
std::string firstBytesOf(const PickleValue& value) {
    return value.isEncodedBytes() ? fromLatin1(value.arguments->items[0]->text.substr(0, longestArgument))
                                  : std::string(value.text.substr(0, longestArgument));
}

std::string describeEncodedBytes(const PickleValue& value) {
    const std::string_view text = value.arguments->items[0]->text;
    // Counting characters is bounded too, since any number of paths may lead to one string.
    return text.size() > longestArgument * 4 ? fmt::format("<bytes, pickled in {}>", formatBytes(std::ssize(text)))
                                             : describeBytes(static_cast<int64_t>(characterCount(text)));
}

Json numpyScalarOf(const PickleValue& dtype, const PickleValue& data) {
    const std::string code = numpyTypeOf(dtype);
    std::string bytes = firstBytesOf(data);
    if (code.starts_with('>')) {
        std::ranges::reverse(bytes);
    }
    const ElementType* type = NumpyArray{code, {}}.elementType();
    if (type == nullptr || type->bytes != std::ssize(bytes) || type->kind == NumberKind::Complex) {
        return fmt::format("<a NumPy scalar of type {}>", asUtf8(code));
    }
    // A double does not hold every integer of 64 bits.
    if (type->id == DType::I64 || type->id == DType::U64) {
        uint64_t bits = 0;
        bytes.copy(reinterpret_cast<char*>(&bits), sizeof bits);
        return type->id == DType::U64 ? Json(bits) : Json(static_cast<int64_t>(bits));
    }
    double number = 0;
    type->toDoubles(reinterpret_cast<const std::byte*>(bytes.data()), 1, &number);
    if (type->kind == NumberKind::Float) {
        return realOf(type->id == DType::F32 ? asWritten(static_cast<float>(number)) : number);
    }
    return type->kind == NumberKind::Boolean ? Json(number != 0) : Json(static_cast<int64_t>(number));
}

/// A date is four bytes, and a time follows it in six more.
std::optional<Json> dateOf(const std::string& bytes) {
    if (bytes.size() != 4 && bytes.size() != 10) {
        return std::nullopt;
    }
    const auto at = [&](size_t index) { return unsigned{static_cast<uint8_t>(bytes[index])}; };
    const std::string date = fmt::format("{:04}-{:02}-{:02}", at(0) << 8 | at(1), at(2) & 0x7F, at(3));
    return Json(bytes.size() == 4 ? date : fmt::format("{} {:02}:{:02}:{:02}", date, at(4), at(5), at(6)));
}

/// A call whose arguments are all constants, as a person would write its result.
std::optional<Json> simpleCallOf(std::string_view function, const std::vector<const PickleValue*>& arguments) {
    if (arguments.size() > mostArguments) {
        return std::nullopt;
    }
    std::vector<std::string> plain;
    std::vector<std::string> quoted;
    for (const PickleValue* argument : arguments) {
        const std::optional<Json> constant = constantOf(*argument, longestArgument);
        if (!constant) {
            return std::nullopt;
        }
        quoted.push_back(constant->dump());
        plain.push_back(constant->is_string() ? constant->get<std::string>() : quoted.back());
    }
    if (function.starts_with("pathlib.")) {
        const std::string path = join(plain, "/");
        return Json(path.starts_with("//") ? path.substr(1) : path.empty() ? "." : path);
    }
    if (function == "torch.device") {
        return Json(join(plain, ":"));
    }
    // The two ways to pickle a member of an enum: by its name, and by its value.
    if (lastPart(function) == "getattr" && plain.size() == 2) {
        return Json(fmt::format("{}.{}", lastPart(plain[0]), plain[1]));
    }
    if (isClassName(function) && arguments.size() == 1 && arguments[0]->kind == Kind::Text) {
        return Json(plain[0]);
    }
    return Json(fmt::format("{}({})", asUtf8(function), join(quoted, ", ")));
}

std::optional<Json> callOf(const PickleValue& value) {
    const std::string_view function = value.calledName();
    const auto& arguments = value.arguments->items;
    if (value.isEncodedBytes()) {
        return Json(describeEncodedBytes(value));
    }
    if (function.ends_with(".bytearray") && arguments.size() == 1) {
        return Json(arguments[0]->isEncodedBytes() ? describeEncodedBytes(*arguments[0])
                                                   : describeBytes(std::ssize(arguments[0]->text)));
    }
    if (isOneOf(function, {"builtins.bytes", "__builtin__.bytes"}) && arguments.empty()) {
        return Json(describeBytes(0));
    }
    if (function.starts_with("numpy.") && function.ends_with(".multiarray.scalar") && arguments.size() == 2) {
        return numpyScalarOf(*arguments[0], *arguments[1]);
    }
    if (function == "numpy.dtype") {
        return Json(fmt::format("numpy.dtype({})", asUtf8(numpyTypeOf(value))));
    }
    if (isOneOf(function, {"datetime.datetime", "datetime.date"}) && !arguments.empty()) {
        return dateOf(firstBytesOf(*arguments[0]));
    }
    const bool hasParts = value.state != nullptr || !value.entries.empty() || !value.items.empty();
    return hasParts || function.empty() || function.starts_with("collections.") ? std::nullopt
                                                                                : simpleCallOf(function, arguments);
}

} // namespace

std::optional<Json> scalarOf(const PickleValue& value) {
    return value.kind == Kind::Object ? callOf(value) : constantOf(value, longestText);
}

std::string shortened(std::string_view text, size_t bytes) {
    if (text.size() <= bytes) {
        return asUtf8(text);
    }
    return asUtf8(text.substr(0, startOfCharacter(text, bytes))) + "…";
}

} // namespace ws
