#include "formats/gguf/cursor.h"

#include "base/limits.h"
#include "base/text.h"
#include "formats/gguf/value_type.h"
#include "formats/refusals.h"

#include "formats/decimal.h"

namespace ws {
namespace {

using namespace gguf;

// The least that a value of each type takes.
constexpr std::array<int64_t, 13> valueBytes{1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

} // namespace

void GgufCursor::require(int64_t bytes) const {
    if (bytes > limits::ggufHeaderBytes - position_) {
        failNotUnderstood(file_->path(), "its header would pass the limit of {} bytes", limits::ggufHeaderBytes);
    }
    file_->requireSize(position_ + bytes);
}

const char* GgufCursor::take(int64_t bytes) {
    constexpr int64_t bufferBytes = 1 << 16;
    if (position_ + bytes > bufferStart_ + std::ssize(buffer_)) {
        require(bytes);
        buffer_.resize(static_cast<size_t>(std::min(std::max(bytes, bufferBytes), file_->size() - position_)));
        file_->read(position_, std::ssize(buffer_), buffer_.data());
        bufferStart_ = position_;
    }
    position_ += bytes;
    return buffer_.data() + (position_ - bytes - bufferStart_);
}

void GgufCursor::skip(int64_t bytes) {
    require(bytes);
    position_ += bytes;
}

int64_t GgufCursor::count(int64_t itemBytes) {
    const auto items = static_cast<int64_t>(std::min<uint64_t>(number<uint64_t>(), limits::ggufHeaderBytes));
    require(items * itemBytes);
    return items;
}

std::string GgufCursor::text() {
    const int64_t length = count(1);
    return asUtf8({take(length), static_cast<size_t>(length)});
}

int64_t GgufCursor::sizeOfType(uint32_t type) const {
    if (type >= valueBytes.size()) {
        failNotUnderstood(file_->path(), "its metadata has the unknown value type {}", type);
    }
    return valueBytes[type];
}

Json GgufCursor::value(uint32_t type) {
    sizeOfType(type);
    switch (type) {
    case U8:
        return number<uint8_t>();
    case I8:
        return number<int8_t>();
    case U16:
        return number<uint16_t>();
    case I16:
        return number<int16_t>();
    case U32:
        return number<uint32_t>();
    case I32:
        return number<int32_t>();
    case U64:
        return number<uint64_t>();
    case I64:
        return number<int64_t>();
    case F32:
        return asWritten(number<float>());
    case F64:
        return number<double>();
    case Bool:
        return number<uint8_t>() != 0;
    case Text:
        return text();
    default:
        const auto itemType = number<uint32_t>();
        Json items = Json::array();
        for (int64_t left = count(sizeOfType(itemType)); left > 0; --left) {
            items.push_back(value(itemType));
        }
        return items;
    }
}

void GgufCursor::skipValues(uint32_t type, int64_t count, int depth) {
    if (depth > limits::ggufDepth) {
        failNotUnderstood(file_->path(), "its metadata nests deeper than the limit of {} levels", limits::ggufDepth);
    }
    if (type != Text && type != Array) {
        skip(count * sizeOfType(type));
        return;
    }
    for (; count > 0; --count) {
        const uint32_t itemType = type == Text ? uint32_t{U8} : number<uint32_t>();
        skipValues(itemType, this->count(sizeOfType(itemType)), type == Text ? depth : depth + 1);
    }
}

uint64_t GgufCursor::copyNumber(int64_t bytes, std::string& out) {
    const char* start = take(bytes);
    out.append(start, static_cast<size_t>(bytes));
    if (bigEndian_) {
        std::reverse(out.end() - bytes, out.end());
    }
    uint64_t number = 0;
    std::memcpy(&number, &out.end()[-bytes], static_cast<size_t>(bytes));
    return number;
}

void GgufCursor::copyValue(uint32_t type, std::string& out) {
    if (type == Text) {
        const uint64_t length = copyNumber(sizeof(uint64_t), out);
        out.append(take(static_cast<int64_t>(length)), length);
    } else if (type == Array) {
        const auto itemType = static_cast<uint32_t>(copyNumber(sizeof(uint32_t), out));
        for (uint64_t left = copyNumber(sizeof(uint64_t), out); left > 0; --left) {
            copyValue(itemType, out);
        }
    } else {
        copyNumber(sizeOfType(type), out);
    }
}

void GgufCursor::readArray(Property& property) {
    const int64_t start = position_;
    const auto itemType = number<uint32_t>();
    property.length = count(sizeOfType(itemType));
    const int64_t kept = itemType == Array ? 0 : std::min(property.length, itemsKept);
    for (int64_t item = 0; item < kept; ++item) {
        property.value.push_back(value(itemType));
    }
    skipValues(itemType, property.length - kept, 1);
    if (kept < property.length) {
        property.whole = [file = file_, start, bigEndian = bigEndian_] {
            return GgufCursor(file, start, bigEndian).value(Array);
        };
    }
}

Property GgufCursor::property() {
    Property property{text(), Json::array()};
    const int64_t start = position_;
    if (const auto type = number<uint32_t>(); type == Array) {
        readArray(property);
    } else {
        property.value = value(type);
    }
    property.encoded = [file = file_, start, bytes = position_ - start, bigEndian = bigEndian_] {
        if (!bigEndian) {
            return file->readString(start, bytes);
        }
        std::string swapped;
        GgufCursor cursor(file, start, true);
        cursor.copyValue(static_cast<uint32_t>(cursor.copyNumber(sizeof(uint32_t), swapped)), swapped);
        return swapped;
    };
    return property;
}

} // namespace ws
