#include "formats/npy.h"

#include "base/limits.h"
#include "base/text.h"
#include "formats/refusals.h"
#include "tensor/layout.h"

#include <fmt/ranges.h>

#include <cstring>

namespace ws {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view entrySuffix = ".npy";
constexpr int64_t headerLimit = 1 << 16;
// Enough for the header of any array of numbers.
constexpr int64_t usualHeaderBytes = 2048;

struct Header {
    NumpyArray array;
    int64_t dataStart;
};

std::string_view trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// What follows a key of the dictionary, to the end of the text.
std::string_view valueOf(std::string_view text, std::string_view key) {
    const size_t at = std::min(text.find(fmt::format("'{}'", key)), text.find(fmt::format("\"{}\"", key)));
    const size_t colon = text.find(':', at);
    return colon == std::string_view::npos ? "" : trimmed(text.substr(colon + 1));
}

std::optional<Shape> parseShape(std::string_view text) {
    const size_t close = text.find(')');
    if (!text.starts_with('(') || close == std::string_view::npos) {
        return std::nullopt;
    }
    std::vector<std::string> items = split(text.substr(1, close - 1), ',');
    items.resize(items.size() - (trimmed(items.back()).empty() ? 1 : 0));
    Shape shape;
    for (const std::string& item : items) {
        const std::string_view digits = trimmed(item);
        // Python 2 wrote an L after long integers.
        const auto length = parseSize(digits.substr(0, digits.size() - (digits.ends_with('L') ? 1 : 0)));
        if (!length) {
            return std::nullopt;
        }
        shape.push_back(*length);
    }
    return shape;
}

/// `readStart(bytes)` gives at most that many bytes from the start of the array's file.
Header readHeader(const fs::path& path, std::string_view name, const std::function<std::string(int64_t)>& readStart) {
    std::string start = readStart(usualHeaderBytes);
    const size_t lengthAt = magic.size() + 2;
    const size_t lengthBytes = start.size() > lengthAt && start[magic.size()] == 1 ? 2 : 4;
    int64_t length = 0;
    if (start.size() >= lengthAt + lengthBytes) {
        std::memcpy(&length, start.data() + lengthAt, lengthBytes);
    }
    const int64_t dataStart = static_cast<int64_t>(lengthAt + lengthBytes) + length;
    if (!isNpy(start)) {
        failDamaged(path, "an array's header is not NumPy's");
    }
    if (length > headerLimit) {
        failNotUnderstood(path, "an array's header passes the limit of {} bytes", headerLimit);
    }
    start = dataStart > std::ssize(start) ? readStart(dataStart) : start;
    if (dataStart > std::ssize(start)) {
        failAt(path, "the file is truncated, with at least {} bytes of a header missing; download or copy it again.",
               dataStart - std::ssize(start));
    }
    const std::string_view text = std::string_view(start).substr(lengthAt + lengthBytes, static_cast<size_t>(length));
    const std::string_view type = valueOf(text, "descr");
    if (type.starts_with('[')) {
        return {{"records", {}}, dataStart};
    }
    const std::string_view order = valueOf(text, "fortran_order");
    const std::optional<Shape> shape = parseShape(valueOf(text, "shape"));
    if (type.size() < 2 || !shape || (!order.starts_with("True") && !order.starts_with("False"))) {
        failDamaged(path, "an array's header lacks a valid descr, fortran_order or shape");
    }
    if (shape->size() > limits::rank) {
        failPastRankLimit(path, name, shape->size());
    }
    return {{std::string(type.substr(1, type.find(type[0], 1) - 1)), *shape, order.starts_with("True")}, dataStart};
}

} // namespace

const ElementType* NumpyArray::elementType() const {
    const auto found = std::ranges::find_if(elementTypes(), [&](const ElementType& row) {
        return !row.npy.empty() && !type.empty() && contains("<>|=", type.substr(0, 1)) &&
               row.npy.substr(1) == std::string_view(type).substr(1);
    });
    return found == elementTypes().end() ? nullptr : &*found;
}

int64_t NumpyArray::bytes() const {
    return checkedMul(elementCount(shape), elementType()->bytes);
}

TensorPtr NumpyArray::over(TensorPtr source, int64_t offset) const {
    TensorPtr values = viewOfBytes(std::move(source), offset, elementType()->id, shape);
    values = type.starts_with('>') ? byteSwapped(values) : values;
    return columnMajor ? fromColumnMajor(values, shape) : values;
}

bool isNpy(std::string_view firstBytes) {
    return firstBytes.starts_with(magic);
}

void readNpy(Job& /*job*/, const InputFilePtr& file, Checkpoint& checkpoint) {
    const std::string name = asUtf8(file->path().stem().string());
    const auto [array, dataStart] = readHeader(
        file->path(), name, [&](int64_t bytes) { return file->readString(0, std::min(bytes, file->size())); });
    if (array.elementType() == nullptr) {
        failAt(file->path(), "its array has the type {}, which is not plain numbers; save each array of numbers alone.",
               array.type);
    }
    const int64_t end = checkedAdd(dataStart, array.bytes());
    file->requireSize(end);
    if (file->size() > end) {
        checkpoint.container.warnings.push_back(trailingBytesWarning(*file, end));
    }
    checkpoint.tensors.push_back({name, array.over(fileTensor(file, 0, DType::U8, {end}), dataStart)});
}

bool isNpz(const ZipArchive& archive) {
    const auto anyEndsWith = [&](std::string_view end) {
        return std::ranges::any_of(archive.entries(), [&](const auto& entry) { return entry.first.ends_with(end); });
    };
    return anyEndsWith(entrySuffix) && !anyEndsWith("/data.pkl");
}

void readNpz(const ZipArchive& archive, Checkpoint& checkpoint) {
    std::vector<std::string>& others = checkpoint.container.plainValues;
    for (const auto& named : archive.entries()) {
        const ZipArchive::Entry& entry = named.second;
        if (!named.first.ends_with(entrySuffix)) {
            others.push_back(asUtf8(named.first));
            continue;
        }
        const std::string name = asUtf8(named.first.substr(0, named.first.size() - entrySuffix.size()));
        const auto [array, dataStart] =
            readHeader(archive.path(), name, [&](int64_t bytes) { return archive.read(entry, bytes); });
        if (array.type == "|O") {
            checkpoint.container.doubt(fmt::format("'{}' holds pickled objects, which are not looked into.", name));
        }
        if (isOneOf(array.type, {"|V1", "|V2", "<V1", "<V2"})) {
            checkpoint.tensors.push_back(
                {name, undecodedTensor(archive.path(), name, array.shape,
                                       "NumPy does not record whether it is bfloat16 or another type")});
        } else if (array.elementType() == nullptr) {
            others.push_back(name);
        } else if (array.bytes() > entry.bytes - dataStart) {
            failDamaged(archive.path(), "the array '{}' is larger than its zip entry", name);
        } else {
            checkpoint.tensors.push_back({name, array.over(archive.bytesOf(entry), dataStart)});
        }
    }
    std::ranges::sort(others);
}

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
