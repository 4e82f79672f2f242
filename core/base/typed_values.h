#pragma once

// Numbers, sizes and names as people type them. Case and surrounding spaces never matter. Each parser returns nothing
// for a text that it cannot read, and its caller words the error.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ws {

/// What "k" stands for. "M" is its square, and so on.
enum class Kilo : uint16_t { Decimal = 1000, Binary = 1024 };

/// "0.5", "+2", "1e-3", "1,000.5" or "inf". A comma only separates thousands.
std::optional<double> parseNumber(std::string_view text);

/// A whole number, such as "-1", "8,192", "8_192", "8k" or "1.5M".
std::optional<int64_t> parseCount(std::string_view text, Kilo kilo = Kilo::Binary);

/// "700MB", "24G" or "7.5 GiB", in bytes. A number without a unit counts `bareUnit` bytes. Files are measured in powers
/// of 1000, and memory is sold in powers of 1024; a unit with an "i" is always binary.
std::optional<int64_t> parseBytes(std::string_view text, int64_t bareUnit = 1, Kilo kilo = Kilo::Decimal);

/// The order of a norm: "2", "L1" or "inf".
std::optional<double> parseNorm(std::string_view text);

/// Whether two spellings name one type, method or other choice: "Q4_K_M" and "q4km", or "torch.float16" and "f16".
bool isSameName(std::string_view typed, std::string_view name);

} // namespace ws
