#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace ws {

enum class DType : uint8_t {
    F64,
    F32,
    F16,
    BF16,
    F8E4M3,
    F8E5M2,
    F8E4M3Fnuz,
    F8E5M2Fnuz,
    F8E8M0,
    I64,
    I32,
    I16,
    I8,
    U64,
    U32,
    U16,
    U8,
    Bool,
    C64,
    C128,
};

enum class NumberKind : uint8_t { Float, Integer, Boolean, Complex };

/// One row of the element-type table. Elements are little-endian and need no alignment.
struct ElementType {
    DType id;
    NumberKind kind;
    int64_t bytes;
    std::string_view name;         ///< PyTorch's, and ours in every report
    std::string_view safetensors;  ///< Empty where a format lacks the type
    std::string_view torchStorage; ///< The class that names it in a pickle
    std::string_view npy;
    /// Complex numbers decode to their magnitude.
    void (*toFloats)(const std::byte* elements, int64_t count, float* out);
    void (*toDoubles)(const std::byte* elements, int64_t count, double* out);
    /// Writes the element nearest to `value`. False if the type has none near it.
    bool (*fromDouble)(double value, std::byte* out);
};

std::span<const ElementType> elementTypes();
const ElementType& elementType(DType id);

/// The row whose `column` is `text`, or null.
const ElementType* findElementType(std::string_view ElementType::* column, std::string_view text);

inline int64_t bytesOf(DType id) {
    return elementType(id).bytes;
}

inline bool isFloat(DType id) {
    return elementType(id).kind == NumberKind::Float;
}

/// An 8-bit float means little without its scale, and not all of them have a zero.
inline bool isWideFloat(DType id) {
    return isFloat(id) && bytesOf(id) > 1;
}

} // namespace ws
