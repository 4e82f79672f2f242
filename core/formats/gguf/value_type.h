#pragma once

#include <cstdint>

namespace ws::gguf {

/// The types of a key's value, by their numbers in a file.
enum ValueType : uint8_t { U8, I8, U16, I16, U32, I32, F32, Bool, Text, Array, U64, I64, F64 };

inline constexpr int64_t defaultAlignment = 32;
/// How many items of a long array a `Property` has at hand.
inline constexpr int64_t itemsKept = 8;

} // namespace ws::gguf
