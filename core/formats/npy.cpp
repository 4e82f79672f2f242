#include "formats/npy.h"

#include <fmt/ranges.h>

namespace ws {

std::string npyHeader(DType dtype, const Shape& shape) {
    using namespace std::string_literals;
    const std::string magicAndVersion = "\x93NUMPY\x01\x00"s;
    constexpr size_t lengthBytes = 2;
    constexpr size_t alignment = 64;

    std::string description = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                          elementType(dtype).npy, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
    const size_t unpadded = magicAndVersion.size() + lengthBytes + description.size() + 1;
    description.append((alignment - unpadded % alignment) % alignment, ' ').push_back('\n');
    return magicAndVersion + static_cast<char>(description.size() & 0xFF) + static_cast<char>(description.size() >> 8) +
           description;
}

} // namespace ws
