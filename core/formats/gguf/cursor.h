#pragma once

#include "formats/checkpoint.h"

#include <cstring>

namespace ws {

/// Reads a GGUF header from front to back, in either byte order.
class GgufCursor {
public:
    GgufCursor(InputFilePtr file, int64_t position, bool bigEndian)
        : file_(std::move(file)), position_(position), bigEndian_(bigEndian) {}

    int64_t position() const { return position_; }
    bool isBigEndian() const { return bigEndian_; }

    template <typename Number>
    Number number() {
        std::array<char, sizeof(Number)> bytes{};
        std::memcpy(bytes.data(), take(sizeof(Number)), sizeof(Number));
        if (bigEndian_) {
            std::ranges::reverse(bytes);
        }
        return std::bit_cast<Number>(bytes);
    }

    /// A count of things that each take at least `itemBytes` of the header.
    int64_t count(int64_t itemBytes);
    std::string text();
    /// A key with its value. A long array is passed over, and read only when asked for.
    Property property();

private:
    const char* take(int64_t bytes);
    void skip(int64_t bytes);
    void require(int64_t bytes) const;
    int64_t sizeOfType(uint32_t type) const;
    /// It recurses, so nested arrays come here only after `skipValues` has checked their depth.
    Json value(uint32_t type);
    void skipValues(uint32_t type, int64_t count, int depth);
    void readArray(Property& property);
    /// These append the little-endian form of a value that was read before, and so is known to be sound.
    uint64_t copyNumber(int64_t bytes, std::string& out);
    void copyValue(uint32_t type, std::string& out);

    InputFilePtr file_;
    int64_t position_;
    bool bigEndian_;
    int64_t bufferStart_ = 0;
    std::string buffer_;
};

} // namespace ws
