#include "formats/safetensors.h"

#include "base/json.h"
#include "base/text.h"
#include "tensor/layout.h"

#include <cstring>
#include <numeric>

namespace ws {
namespace {

constexpr int64_t lengthBytes = 8;
constexpr int64_t headerLimit = 100'000'000; // The safetensors library's own.
constexpr const char* metadataKey = "__metadata__";

struct Placed {
    TensorEntry entry;
    int64_t begin;
    int64_t end;
};

Placed parseEntry(const fs::path& path, const std::string& name, const SortedJson& description) {
    const std::string typeName = asText(member(description, "dtype"));
    const auto shape = asSizes(member(description, "shape"));
    const auto offsets = asSizes(member(description, "data_offsets"));
    if (typeName.empty() || !shape || shape->size() > rankLimit || !offsets || offsets->size() != 2) {
        failDamaged(path, "tensor '{}' lacks a valid dtype, shape or data_offsets", name);
    }
    const ElementType* type = findElementType(&ElementType::safetensors, typeName);
    if (type == nullptr) {
        failAt(path,
               "tensor '{}' has the element type {}, which Weightscope does not read; open a copy in another type.",
               name, typeName);
    }
    Placed placed{{name, type->id, *shape}, offsets->front(), offsets->back()};
    if (placed.end - placed.begin != placed.entry.bytes()) {
        failDamaged(path, "tensor '{}' of {} {} needs {} bytes and has {}", name, formatShape(*shape), type->name,
                    placed.entry.bytes(), placed.end - placed.begin);
    }
    return placed;
}

void readMetadata(const SortedJson& metadata, Container& container) {
    if (metadata.is_object()) {
        for (const auto& [key, value] : metadata.items()) {
            container.metadata.emplace(key, value.is_string() ? value.get<std::string>() : value.dump());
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
                        tensor.entry.name, tensor.begin, end);
        }
        end = tensor.end;
    }
    return end;
}

} // namespace

bool isSafetensors(std::string_view firstBytes) {
    // The length's last bytes are zero in any real file, and in no text.
    return std::ssize(firstBytes) > lengthBytes && firstBytes[lengthBytes - 1] == 0 && firstBytes[lengthBytes] == '{';
}

void readSafetensors(const InputFilePtr& file, Checkpoint& checkpoint) {
    const fs::path& path = file->path();
    int64_t headerBytes = 0;
    file->read(0, lengthBytes, &headerBytes);
    if (headerBytes < 0 || headerBytes > headerLimit) {
        failDamaged(path, "its header claims {} bytes, and the limit is {}", headerBytes, headerLimit);
    }
    const int64_t dataStart = lengthBytes + headerBytes;
    file->requireSize(dataStart);
    const auto header = parseJsonObject<SortedJson>(file->readString(lengthBytes, headerBytes), path, "its header");

    std::vector<Placed> tensors;
    for (const auto& [name, description] : header.items()) {
        if (name == metadataKey) {
            readMetadata(description, checkpoint.container);
        } else {
            tensors.push_back(parseEntry(path, name, description));
        }
    }
    const int64_t end = checkedAdd(dataStart, tiledBytes(path, tensors));
    file->requireSize(end);
    if (file->size() > end) {
        checkpoint.container.warnings.push_back(fmt::format(
            "{} has {} after its last tensor; they are ignored here, but the safetensors library refuses them.",
            path.string(), countOf(file->size() - end, "trailing byte")));
    }
    for (Placed& tensor : tensors) {
        TensorEntry& entry = tensor.entry;
        checkpoint.tensors.push_back(
            {std::move(entry.name), fileTensor(file, dataStart + tensor.begin, entry.dtype, std::move(entry.shape))});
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
