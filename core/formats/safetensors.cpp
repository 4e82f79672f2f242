#include "formats/safetensors.h"

#include "base/fast_json.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/refusals.h"
#include "tensor/layout.h"
#include "tensor/quantized.h"

#include <numeric>

namespace ws {
namespace {

constexpr int64_t lengthBytes = 8;
constexpr const char* metadataKey = "__metadata__";

struct Placed {
    std::string_view name;
    std::string_view typeName;
    Shape shape;
    int64_t begin;
    int64_t end;
};

std::optional<Shape> sizesIn(const simdjson::dom::element& description, std::string_view key) {
    simdjson::dom::array array;
    if (description[key].get(array) != simdjson::SUCCESS) {
        return std::nullopt;
    }
    Shape sizes;
    sizes.reserve(array.size());
    for (const simdjson::dom::element item : array) {
        if (item.get(sizes.emplace_back()) != simdjson::SUCCESS || sizes.back() < 0) {
            return std::nullopt;
        }
    }
    return sizes;
}

/// Empty for a type that is not known.
std::optional<int64_t> bitsOf(std::string_view typeName) {
    if (const ElementType* type = findElementType(&ElementType::safetensors, typeName)) {
        return type->bytes * 8;
    }
    return typeName == "F4" ? 4 : isOneOf(typeName, {"F6_E2M3", "F6_E3M2"}) ? std::optional(6) : std::nullopt;
}

Placed parseEntry(const fs::path& path, std::string_view name, const simdjson::dom::element& description) {
    std::string_view typeName;
    auto shape = sizesIn(description, "shape");
    const auto offsets = sizesIn(description, "data_offsets");
    if (description["dtype"].get(typeName) != simdjson::SUCCESS || !shape || !offsets || offsets->size() != 2 ||
        offsets->back() < offsets->front()) {
        failDamaged(path, "tensor '{}' lacks a valid dtype, shape or data_offsets", name);
    }
    if (shape->size() > limits::rank) {
        failPastRankLimit(path, name, shape->size());
    }
    const int64_t bytes = offsets->back() - offsets->front();
    if (const auto bits = bitsOf(typeName); bits && checkedMul(elementCount(*shape), *bits) != checkedMul(bytes, 8)) {
        failDamaged(path, "tensor '{}' of {} {} needs {} bytes and has {}", name, formatShape(*shape), typeName,
                    ceilDiv(elementCount(*shape) * *bits, 8), bytes);
    }
    return {name, typeName, std::move(*shape), offsets->front(), offsets->back()};
}

void readMetadata(const simdjson::dom::element& metadata, Container& container) {
    if (simdjson::dom::object object; metadata.get(object) == simdjson::SUCCESS) {
        for (const auto [key, value] : object) {
            std::string_view text;
            container.metadata.emplace(key, value.get(text) == simdjson::SUCCESS ? std::string(text)
                                                                                 : simdjson::minify(value));
        }
    }
}

/// The data must be tiled exactly: a gap or an overlap means that some offset is wrong.
int64_t tiledBytes(const fs::path& path, std::vector<Placed>& tensors) {
    std::ranges::sort(tensors, {}, [](const Placed& each) { return std::pair(each.begin, each.end); });
    int64_t end = 0;
    for (const Placed& tensor : tensors) {
        if (tensor.begin != end) {
            failDamaged(path, "tensor '{}' starts at byte {} of the data, and the one before it ends at {}",
                        tensor.name, tensor.begin, end);
        }
        end = tensor.end;
    }
    return end;
}

StoredTensor tensorAt(const InputFilePtr& file, int64_t start, Placed& placed) {
    StoredTensor tensor{std::string(placed.name), nullptr};
    if (const ElementType* type = findElementType(&ElementType::safetensors, placed.typeName)) {
        tensor.values = fileTensor(file, start, type->id, std::move(placed.shape));
        return tensor;
    }
    const TensorPtr bytes = fileTensor(file, start, DType::U8, {placed.end - placed.begin});
    const bool isFloat4 = placed.typeName == "F4";
    tensor.values = isFloat4 ? blockDecodedTensor(bytes, placed.shape, "float4", float4Pairs)
                             : undecodedTensor(file->path(), placed.name, placed.shape,
                                               fmt::format("Weightscope has no decoder for {}", placed.typeName));
    tensor.encoding =
        makeEncoding(Encoding::Kind::Quantized, isFloat4 ? "float4_e2m1" : lowerCase(placed.typeName), {{"", bytes}});
    return tensor;
}

} // namespace

bool isSafetensors(std::string_view firstBytes) {
    // The length's last byte is zero in any real file, and in no text.
    if (std::ssize(firstBytes) <= lengthBytes || firstBytes[lengthBytes - 1] != 0) {
        return false;
    }
    const size_t first = firstBytes.find_first_not_of(" \t\r\n", lengthBytes);
    return first != std::string_view::npos && firstBytes[first] == '{';
}

void readSafetensors(Job& /*job*/, const InputFilePtr& file, Checkpoint& checkpoint) {
    const fs::path& path = file->path();
    int64_t headerBytes = 0;
    file->read(0, lengthBytes, &headerBytes);
    if (headerBytes > limits::safetensorsHeaderBytes && headerBytes <= file->size() - lengthBytes) {
        failAt(path, "its header of {} bytes passes the limit of {}; save the model in several shards.", headerBytes,
               limits::safetensorsHeaderBytes);
    }
    if (headerBytes < 0 || headerBytes > limits::safetensorsHeaderBytes) {
        failDamaged(path, "its header claims {} bytes, and the limit is {}", headerBytes,
                    limits::safetensorsHeaderBytes);
    }
    const int64_t dataStart = lengthBytes + headerBytes;
    file->requireSize(dataStart);
    const FastJson header(file->readString(lengthBytes, headerBytes), path, "its header");

    std::vector<Placed> tensors;
    for (const auto [name, description] : header.root()) {
        if (name == metadataKey) {
            readMetadata(description, checkpoint.container);
        } else {
            tensors.push_back(parseEntry(path, name, description));
        }
    }
    const int64_t end = checkedAdd(dataStart, tiledBytes(path, tensors));
    if (file->size() < end) {
        checkpoint.container.damage.push_back(file->truncation(end));
    } else if (file->size() > end) {
        checkpoint.container.warnings.push_back(trailingBytesWarning(*file, end) +
                                                " The safetensors library refuses such a file.");
    }
    for (Placed& tensor : tensors) {
        if (dataStart + tensor.end <= file->size()) {
            checkpoint.tensors.push_back(tensorAt(file, dataStart + tensor.begin, tensor));
        }
    }
}

SafetensorsLayout layOutSafetensors(const std::vector<TensorEntry>& entries,
                                    const std::map<std::string, std::string>& metadata) {
    // Widest elements first, which keeps every tensor aligned without gaps.
    std::vector<size_t> order(entries.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return bytesOf(entries[index].dtype); });

    SafetensorsLayout layout;
    layout.offsets.resize(entries.size());
    SortedJson header{{metadataKey, metadata}};
    int64_t end = 0;
    for (const size_t index : order) {
        const TensorEntry& entry = entries[index];
        const ElementType& type = elementType(entry.dtype);
        if (type.safetensors.empty()) {
            fail("safetensors cannot hold '{}', which is {}; keep this model in its own format.", entry.name,
                 type.name);
        }
        if (header.contains(entry.name)) {
            fail("Two entries of the export would both be named '{}'; rename one in the source.", entry.name);
        }
        layout.offsets[index] = end;
        end = checkedAdd(end, entry.bytes());
        header[entry.name] = {
            {"dtype", type.safetensors}, {"shape", entry.shape}, {"data_offsets", {layout.offsets[index], end}}};
    }
    std::string text = header.dump();
    const int64_t headerBytes = ceilDiv(std::ssize(text), lengthBytes) * lengthBytes;
    text.resize(static_cast<size_t>(headerBytes), ' ');
    layout.header = std::string(reinterpret_cast<const char*>(&headerBytes), lengthBytes) + text;
    layout.fileBytes = checkedAdd(std::ssize(layout.header), end);
    for (int64_t& offset : layout.offsets) {
        offset += std::ssize(layout.header);
    }
    return layout;
}

} // namespace ws
