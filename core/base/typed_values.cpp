#include "base/typed_values.h"

#include "base/regex.h"
#include "base/text.h"

#include <charconv>
#include <cmath>

namespace ws {
namespace {

std::string trimmedLower(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    return lowerCase(text.substr(0, text.find_last_not_of(" \t") + 1));
}

/// Without a plus sign and the separators of thousands. Other commas stay, so that "0,5" is not read as 5.
std::string withPlainDigits(std::string_view typed) {
    static const std::optional<Regex> grouped = Regex::compile(R"([-+]?[1-9]\d{0,2}([,_]\d{3})+(?![\d,_]))");
    constexpr size_t mostRetries = 1000;
    std::string text = trimmedLower(typed);
    if (grouped && grouped->matchesStart(text, mostRetries).value_or(false)) {
        std::erase_if(text, [](char character) { return character == ',' || character == '_'; });
    }
    return text.substr(text.starts_with('+') && !text.starts_with("+-") ? 1 : 0);
}

struct Quantity {
    long double number = 0; ///< Holds every int64_t exactly
    std::string unit{};
};

std::optional<Quantity> quantityIn(std::string_view typed) {
    const std::string text = withPlainDigits(typed);
    Quantity quantity;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), quantity.number);
    quantity.unit = trimmedLower({end, text.data() + text.size()});
    return error == std::errc() ? std::optional(quantity) : std::nullopt;
}

/// For "", "k", "m", "g" or "t", each perhaps with the "i" that makes it binary.
std::optional<long double> factorOf(std::string_view prefix, Kilo kilo) {
    if (prefix.empty()) {
        return 1;
    }
    const size_t position = std::string_view("kmgt").find(prefix[0]);
    if (position == std::string_view::npos || !isOneOf(prefix.substr(1), {"", "i"})) {
        return std::nullopt;
    }
    const auto step = static_cast<long double>(prefix.ends_with('i') ? Kilo::Binary : kilo);
    return std::pow(step, static_cast<long double>(position + 1));
}

std::optional<int64_t> nearestInt64(long double number) {
    const bool fits = number >= static_cast<long double>(INT64_MIN) && number <= static_cast<long double>(INT64_MAX);
    return fits ? std::optional<int64_t>(std::llround(number)) : std::nullopt;
}

std::string canonicalName(std::string_view typed) {
    std::string name = trimmedLower(typed);
    constexpr std::string_view torch = "torch.";
    name.erase(0, name.starts_with(torch) ? torch.size() : 0);
    std::erase_if(name, [](char character) { return character == '-' || character == '_' || character == ' '; });
    for (const auto& [other, usual] : {std::pair{"fp16", "f16"},
                                       {"float16", "f16"},
                                       {"half", "f16"},
                                       {"bfloat16", "bf16"},
                                       {"fp32", "f32"},
                                       {"float32", "f32"},
                                       {"float", "f32"},
                                       {"float8", "fp8"},
                                       {"f8", "fp8"},
                                       {"uint8", "u8"},
                                       {"magnitude", "l1"},
                                       {"gpu", "cuda"}}) {
        if (name == other) {
            return usual;
        }
    }
    return name;
}

} // namespace

std::optional<double> parseNumber(std::string_view text) {
    const std::string plain = withPlainDigits(text);
    double number = 0;
    const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
    return error == std::errc() && end == plain.data() + plain.size() ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> parseCount(std::string_view text, Kilo kilo) {
    const std::optional<Quantity> quantity = quantityIn(text);
    const std::optional<long double> factor = quantity ? factorOf(quantity->unit, kilo) : std::nullopt;
    // Much of Europe writes eight thousand as "8.000", so a point needs a unit or an exponent.
    if (!quantity || !factor || (quantity->unit.empty() && contains(text, ".") && !contains(lowerCase(text), "e"))) {
        return std::nullopt;
    }
    const long double count = quantity->number * *factor;
    constexpr long double roundingError = 1e-6L;
    return std::abs(count - std::round(count)) < roundingError ? nearestInt64(count) : std::nullopt;
}

std::optional<int64_t> parseBytes(std::string_view text, int64_t bareUnit, Kilo kilo) {
    const std::optional<Quantity> quantity = quantityIn(text);
    if (!quantity || quantity->number < 0) {
        return std::nullopt;
    }
    const std::string_view unit = quantity->unit;
    const std::optional<long double> factor =
        unit.empty() ? bareUnit : factorOf(unit.substr(0, unit.size() - (unit.ends_with('b') ? 1 : 0)), kilo);
    return factor ? nearestInt64(quantity->number * *factor) : std::nullopt;
}

std::optional<double> parseNorm(std::string_view text) {
    const std::string norm = trimmedLower(text);
    return parseNumber(std::string_view(norm).substr(norm.starts_with('l') ? 1 : 0));
}

bool isSameName(std::string_view typed, std::string_view name) {
    return canonicalName(typed) == canonicalName(name);
}

} // namespace ws
