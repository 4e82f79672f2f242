#include "formats/gguf/reader.h"

#include "base/limits.h"
#include "base/text.h"
#include "compute/ggml_types.h"
#include "formats/gguf/cursor.h"
#include "formats/gguf/original_shapes.h"
#include "formats/gguf/value_type.h"
#include "formats/refusals.h"
#include "tensor/layout.h"

namespace ws {
namespace {

constexpr std::string_view magic = "GGUF";

struct TensorInfo {
    std::string name;
    Shape shape;
    uint32_t type = 0;
    int64_t offset = 0;
    int64_t room = 0; ///< Up to the next tensor, or to the end of the file
    bool isLast = false;
};

/// The magic number is the same in both byte orders, so the version tells them apart.
GgufCursor cursorAfterVersion(const InputFilePtr& file) {
    const auto version = GgufCursor(file, magic.size(), false).number<uint32_t>();
    const bool bigEndian = (version & 0xFFFF) == 0;
    GgufCursor cursor(file, magic.size(), bigEndian);
    if (const auto number = cursor.number<uint32_t>(); number != 2 && number != 3) {
        failAt(file->path(), "it is GGUF version {}, and Weightscope reads 2 and 3; convert the model again.", number);
    }
    return cursor;
}

int64_t limitedCount(GgufCursor& cursor, const fs::path& path, int64_t limit, const char* things) {
    const auto count = cursor.number<uint64_t>();
    if (count > static_cast<uint64_t>(limit)) {
        failNotUnderstood(path, "it claims {} {}, and the limit is {}", count, things, limit);
    }
    return static_cast<int64_t>(count);
}

int64_t readSize(GgufCursor& cursor) {
    const auto size = cursor.number<int64_t>();
    return size >= 0 ? size : throw SizeOverflow();
}

TensorInfo readTensorInfo(GgufCursor& cursor, const fs::path& path) {
    TensorInfo info{cursor.text(), {}};
    const auto rank = cursor.number<uint32_t>();
    if (rank > limits::rank) {
        failPastRankLimit(path, info.name, rank);
    }
    // ggml puts the innermost dimension first.
    info.shape.resize(rank);
    std::generate(info.shape.rbegin(), info.shape.rend(), [&] { return readSize(cursor); });
    info.type = cursor.number<uint32_t>();
    info.offset = readSize(cursor);
    return info;
}

class TensorPlacer {
public:
    TensorPlacer(InputFilePtr file, bool bigEndian, int64_t dataStart, int64_t alignment)
        : file_(std::move(file)), bigEndian_(bigEndian), dataStart_(dataStart), alignment_(alignment) {}

    void addAll(std::vector<TensorInfo> infos, Checkpoint& checkpoint) const {
        std::ranges::stable_sort(
            infos, {}, [](const TensorInfo& info) { return std::pair(info.offset, elementCount(info.shape) > 0); });
        int64_t end = dataStart_;
        for (size_t index = 0; index < infos.size(); ++index) {
            TensorInfo& info = infos[index];
            const int64_t start = checkedAdd(dataStart_, info.offset);
            info.isLast = index + 1 == infos.size();
            info.room =
                info.isLast ? std::max<int64_t>(file_->size() - start, 1) : infos[index + 1].offset - info.offset;
            const int64_t bytes = bytesOf(info);
            // Forks of llama.cpp have given some ids other layouts.
            if (const GgmlType* type = findGgmlType(info.type);
                type != nullptr && !type->plain && bytes > info.room && info.room > 0 && !info.isLast) {
                failNotUnderstood(file_->path(), "tensor '{}' has {} bytes, and llama.cpp's {} takes {}", info.name,
                                  info.room, type->name, bytes);
            }
            if (info.offset % alignment_ != 0 || (bytes > info.room && !info.isLast)) {
                failDamaged(file_->path(), "tensor '{}' is not aligned, or overlaps the next", info.name);
            }
            end = checkedAdd(start, bytes);
            if (end <= file_->size()) {
                checkpoint.tensors.push_back(tensorAt(info, start, bytes));
            }
        }
        if (end > file_->size() && !infos.empty()) {
            checkpoint.container.damage.push_back(file_->truncation(end));
        } else if (file_->size() - end >= alignment_) {
            checkpoint.container.warnings.push_back(trailingBytesWarning(*file_, end));
        }
    }

private:
    int64_t bytesOf(const TensorInfo& info) const {
        const GgmlType* type = findGgmlType(info.type);
        if (type == nullptr) {
            return info.room;
        }
        if ((info.shape.empty() ? 1 : info.shape.back()) % type->codec.elements != 0) {
            failNotUnderstood(file_->path(), "the rows of '{}' are not whole blocks of {}", info.name, type->name);
        }
        return checkedMul(elementCount(info.shape) / type->codec.elements, type->codec.bytes);
    }

    StoredTensor tensorAt(const TensorInfo& info, int64_t start, int64_t bytes) const {
        const GgmlType* type = findGgmlType(info.type);
        if (type != nullptr && type->plain) {
            const TensorPtr values = fileTensor(file_, start, *type->plain, info.shape);
            return {info.name, bigEndian_ ? byteSwapped(values) : values};
        }
        Shape storedShape{bytes};
        if (type != nullptr) {
            storedShape = info.shape;
            storedShape.back() = checkedMul(storedShape.back() / type->codec.elements, type->codec.bytes);
        }
        const TensorPtr stored = fileTensor(file_, start, DType::U8, storedShape);
        const std::string typeName = type != nullptr ? std::string(type->name) : fmt::format("type {}", info.type);
        const std::string obstacle = obstacleTo(type, typeName, info.isLast ? 0 : info.room - bytes);
        TensorPtr values;
        if (type != nullptr && obstacle.empty()) {
            BlockCodec codec = type->codec;
            codec.decode = bigEndian_ ? type->decodeBigEndian : codec.decode;
            values = blockDecodedTensor(stored, info.shape, typeName, codec);
        } else {
            values = undecodedTensor(file_->path(), info.name, info.shape, obstacle);
        }
        return {.name = info.name,
                .values = values,
                .encoding = makeEncoding(Encoding::Kind::Quantized, typeName, {{"", stored}})};
    }

    std::string obstacleTo(const GgmlType* type, const std::string& name, int64_t spareBytes) const {
        if (type == nullptr) {
            return fmt::format("{} is not a ggml type that Weightscope knows", name);
        }
        if (bigEndian_ && type->decodeBigEndian == nullptr) {
            return fmt::format("{} has no settled big-endian layout", name);
        }
        // Forks of llama.cpp have given some ids other layouts.
        return spareBytes >= alignment_ ? fmt::format("the file gives it more bytes than {} takes", name) : "";
    }

    InputFilePtr file_;
    bool bigEndian_;
    int64_t dataStart_;
    int64_t alignment_;
};

const Json* valueIn(const std::vector<Property>& properties, std::string_view key) {
    const auto found = std::ranges::find(properties, key, &Property::key);
    return found == properties.end() ? nullptr : &found->value;
}

} // namespace

bool isGguf(std::string_view firstBytes) {
    return firstBytes.starts_with(magic);
}

void readGguf(Job& job, const InputFilePtr& file, Checkpoint& checkpoint) {
    const fs::path& path = file->path();
    GgufCursor cursor = cursorAfterVersion(file);
    const int64_t tensorCount = limitedCount(cursor, path, limits::tensors, "tensors");
    std::vector<Property> properties;
    std::map<std::string, size_t> positions;
    std::vector<std::string> contradicted;
    for (int64_t left = limitedCount(cursor, path, limits::ggufKeys, "keys"); left > 0; --left) {
        job.throwIfCancelled();
        Property property = cursor.property();
        // Some writers repeat a key.
        if (const auto [first, isNew] = positions.emplace(property.key, properties.size()); isNew) {
            properties.push_back(std::move(property));
        } else if (properties[first->second].value != property.value) {
            contradicted.push_back(property.key);
        }
    }
    if (!contradicted.empty()) {
        checkpoint.container.warnings.push_back(fmt::format("{} has two values for {}; the first is used.",
                                                            path.filename().string(), listSome(contradicted)));
    }
    const int64_t alignment = ggufAlignment(properties).value_or(0);
    if (alignment == 0) {
        failDamaged(path, "its alignment is not a positive number");
    }
    std::vector<TensorInfo> infos;
    while (std::ssize(infos) < tensorCount) {
        infos.push_back(readTensorInfo(cursor, path));
    }
    TensorPlacer(file, cursor.isBigEndian(), ceilDiv(cursor.position(), alignment) * alignment, alignment)
        .addAll(std::move(infos), checkpoint);
    checkpoint.container.properties = std::move(properties);
    restoreOriginalShapes(checkpoint);
}

std::vector<std::string> ggufTensorOrder(const Container& container) {
    std::vector<std::string> names;
    for (const InputFilePtr& file : container.weightFiles) {
        if (!isGguf(file->readString(0, std::min(file->size(), std::ssize(magic))))) {
            continue;
        }
        GgufCursor cursor = cursorAfterVersion(file);
        int64_t tensors = limitedCount(cursor, file->path(), limits::tensors, "tensors");
        for (int64_t keys = limitedCount(cursor, file->path(), limits::ggufKeys, "keys"); keys > 0; --keys) {
            cursor.property();
        }
        for (; tensors > 0; --tensors) {
            names.push_back(readTensorInfo(cursor, file->path()).name);
        }
    }
    return names;
}

bool isBigEndianGguf(const Container& container) {
    return std::ranges::any_of(container.weightFiles,
                               [](const InputFilePtr& file) { return cursorAfterVersion(file).isBigEndian(); });
}

int64_t ggufLayerOf(std::string_view name) {
    constexpr std::string_view prefix = "blk.";
    if (!name.starts_with(prefix)) {
        return -1;
    }
    name.remove_prefix(prefix.size());
    return parseSize(name.substr(0, name.find('.'))).value_or(-1);
}

const Json* ggufValue(const Container& container, std::string_view key) {
    return valueIn(container.properties, key);
}

Json wholeGgufValue(const Container& container, std::string_view key) {
    const auto found = std::ranges::find(container.properties, key, &Property::key);
    return found == container.properties.end() ? Json() : found->whole ? found->whole() : found->value;
}

std::optional<int64_t> ggufAlignment(const std::vector<Property>& properties) {
    const Json* stated = valueIn(properties, "general.alignment");
    const int64_t bytes = stated != nullptr ? asSize(stated).value_or(0) : gguf::defaultAlignment;
    return bytes >= 1 && bytes <= UINT32_MAX ? std::optional(bytes) : std::nullopt;
}

} // namespace ws
