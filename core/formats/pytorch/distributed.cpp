#include "formats/pytorch/distributed.h"

#include "base/text.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/pytorch/globals.h"
#include "formats/pytorch/reader.h"
#include "formats/pytorch/saved_values.h"
#include "formats/refusals.h"
#include "formats/safetensors.h"
#include "formats/shards.h"
#include "formats/unsupported.h"
#include "tensor/assembled.h"

namespace ws {
namespace {

/// A chunk is a torch.save file within its file or, in the other format, the tensor of its name in a safetensors file.
TensorPtr openChunk(Job& job, const FileRegion& region, const std::string& name) {
    Checkpoint chunk;
    if (isSafetensors(startOf(*region.file))) {
        readSafetensors(job, region.file, chunk);
        std::erase_if(chunk.tensors, [&](const StoredTensor& tensor) { return tensor.name != name; });
    } else if (const std::unique_ptr<ZipArchive> archive = ZipArchive::open(region)) {
        readPyTorchZip(job, *archive, chunk);
    }
    return chunk.tensors.size() == 1 ? chunk.tensors[0].values : nullptr;
}

TensorPtr chunkTensor(const FileRegion& region, DType dtype, const Shape& shape, const std::string& name) {
    const Key key = makeKey("chunk", region.file->identity(), region.start, name, dtype, shape);
    return makeTensor(dtype, shape, key, [region, dtype, shape, name](Job& job) {
        region.file->requireUnchanged();
        const TensorPtr chunk = openChunk(job, region, name);
        if (!chunk || chunk->dtype() != dtype || chunk->shape() != shape) {
            failNotUnderstood(region.file->path(), "a chunk of '{}' is not what the metadata says", name);
        }
        return chunk->prepare(job);
    });
}

/// What is no tensor is a torch.save file of its own too. Several values in it come as one object.
Json readSavedValue(const FileRegion& region, const std::string& name) {
    const bool fits = region.start <= region.file->size() && region.bytes <= region.file->size() - region.start;
    const std::unique_ptr<ZipArchive> archive = fits ? ZipArchive::open(region) : nullptr;
    if (!archive) {
        failDamaged(region.file->path(), "'{}' is not where the metadata says", name);
    }
    std::vector<Property> values = savedValuesIn(*archive);
    if (values.size() == 1 && values[0].key == loneValueKey) {
        return wholeSavedValue(values[0]);
    }
    Json::object_t members;
    for (const Property& value : values) {
        members.emplace_back(value.key, wholeSavedValue(value));
    }
    return members;
}

class DistributedReader {
public:
    DistributedReader(fs::path path, Checkpoint& checkpoint) : path_(std::move(path)), checkpoint_(checkpoint) {}

    void read(const PickleValue& metadata) {
        for (const auto& [index, place] : field(metadata, "storage_data").entries) {
            const PickleValue* offsets = index->attribute("offset");
            places_[{field(*index, "fqn").text, offsets != nullptr ? offsets->sizes().value_or(Shape()) : Shape()}] =
                place;
        }
        for (const auto& [key, description] : field(metadata, "state_dict_metadata").entries) {
            if (key->text.size() > UINT16_MAX || std::ssize(checkpoint_.tensors) > limits::tensors) {
                failAt(path_, "it passes the limit of {} tensors, or of {} bytes in a name; save a part of the model.",
                       formatCount(limits::tensors), formatCount(UINT16_MAX));
            }
            if (description->attribute("chunks") != nullptr) {
                addTensor(key->text, *description);
            } else {
                checkpoint_.container.plainValues.push_back(asUtf8(key->text));
                addSavedValue(key->text);
            }
        }
        for (const auto& [name, file] : files_) {
            if (file.opened && file.needed > file.opened->size()) {
                const std::string kind(textFileKind(startOf(*file.opened)));
                checkpoint_.container.damage.push_back(
                    kind.empty() ? file.opened->truncation(file.needed)
                                 : fmt::format("{}: {}.", file.opened->path().string(), kind));
            }
        }
        noteMissingShards(checkpoint_.container, path_, missing_);
    }

private:
    struct File {
        InputFilePtr opened;
        int64_t needed = 0;
    };

    [[noreturn]] void failMalformed(std::string_view what) const {
        failNotUnderstood(path_, "it lacks a valid {}", what);
    }

    const PickleValue& field(const PickleValue& object, std::string_view name) const {
        const PickleValue* value = object.attribute(name);
        if (value == nullptr) {
            failMalformed(name);
        }
        return *value;
    }

    template <typename Value>
    Value required(std::optional<Value> value, std::string_view what) const {
        if (!value) {
            failMalformed(what);
        }
        return std::move(*value);
    }

    File& fileNamed(std::string_view name) {
        const auto [entry, isNew] = files_.try_emplace(name);
        if (!isNew) {
            return entry->second;
        }
        if (!staysInFolder(name)) {
            failAt(path_, "it names '{}', which is no file of this folder; save the checkpoint into one folder.",
                   asUtf8(name));
        }
        if (const fs::path path = path_.parent_path() / name; isMissing(path)) {
            missing_.push_back(asUtf8(name));
        } else {
            try {
                entry->second.opened = std::make_shared<const InputFile>(path);
                checkpoint_.container.weightFiles.push_back(entry->second.opened);
            } catch (const Error& error) {
                checkpoint_.container.damage.emplace_back(error.what());
            }
        }
        return entry->second;
    }

    /// Empty if its file is missing or ends too soon.
    std::optional<FileRegion> regionOf(const PickleValue& place) {
        File& file = fileNamed(field(place, "relative_path").text);
        const FileRegion region{file.opened, required(field(place, "offset").size(), "offset"),
                                required(field(place, "length").size(), "length")};
        const int64_t end = checkedAdd(region.start, region.bytes);
        file.needed = std::max(file.needed, end);
        return file.opened && end <= file.opened->size() ? std::optional(region) : std::nullopt;
    }

    /// Its file is opened only on request, so that a counter which is missing does not stop the weights being read.
    void addSavedValue(std::string_view key) {
        const auto place = places_.find({key, Shape()});
        std::vector<Property>& values = checkpoint_.container.savedValues;
        if (place == places_.end() || !hasRoomForSavedValue(values)) {
            return;
        }
        const auto sizeOf = [&](std::string_view name) {
            const PickleValue* value = place->second->attribute(name);
            return value != nullptr ? value->size().value_or(0) : 0;
        };
        const PickleValue* file = place->second->attribute("relative_path");
        if (file == nullptr || file->text.size() > UINT8_MAX || !staysInFolder(file->text)) {
            return;
        }
        const std::string name = savedValueKey(key);
        values.push_back(
            {name, nullptr, 0,
             [path = path_.parent_path() / file->text, start = sizeOf("offset"), bytes = sizeOf("length"), name] {
                 return readSavedValue({std::make_shared<const InputFile>(path), start, bytes}, name);
             }});
    }

    void addTensor(std::string_view key, const PickleValue& description) {
        const std::string name = asUtf8(key);
        const PickleValue& size = field(description, "size");
        if (size.sizeCount() > limits::rank) {
            failPastRankLimit(path_, name, size.sizeCount());
        }
        const Shape shape = required(size.sizes(), "size");
        const PickleValue& properties = field(description, "properties");
        // The type leads a tuple, or in old releases is one of a table of attributes.
        const bool isTuple = properties.state != nullptr && !properties.state->items.empty();
        const std::string_view typeName =
            lastPart((isTuple ? *properties.state->items[0] : field(properties, "dtype")).text);
        const ElementType* type = findElementType(&ElementType::name, typeName);
        std::string obstacle =
            type == nullptr ? fmt::format("Weightscope has no decoder for {}", asUtf8(typeName)) : "";
        const DType dtype = type != nullptr ? type->id : DType::U8;

        std::vector<Piece> pieces;
        bool isWhole = true;
        for (const PickleValue* chunk : field(description, "chunks").items) {
            const Shape offsets = required(field(*chunk, "offsets").sizes(), "offsets");
            const Shape sizes = required(field(*chunk, "sizes").sizes(), "sizes");
            const auto place = places_.find({key, offsets});
            if (constexpr int64_t mostChunks = limits::distributedInstructions / 10; ++chunks_ > mostChunks) {
                failAt(path_, "it passes the limit of {} chunks; save it from fewer ranks.", formatCount(mostChunks));
            }
            if (place == places_.end() && elementCount(sizes) > 0) {
                failDamaged(path_, "it does not say where a chunk of '{}' is", name);
            }
            if (elementCount(sizes) == 0) {
                continue;
            }
            if (const PickleValue* steps = place->second->attribute("transform_descriptors");
                steps && !steps->items.empty()) {
                obstacle = "it was saved through a compressing extension";
            }
            if (const std::optional<FileRegion> region = regionOf(*place->second)) {
                pieces.push_back({offsets, chunkTensor(*region, dtype, sizes, name)});
            } else {
                isWhole = false;
            }
        }
        if (isWhole && !piecesTile(shape, pieces)) {
            checkpoint_.container.damage.push_back(fmt::format(
                "{}: the chunks of '{}' leave a gap or overlap; save the checkpoint again.", path_.string(), name));
        } else if (isWhole) {
            checkpoint_.tensors.push_back({name, obstacle.empty() ? assembledTensor(dtype, shape, std::move(pieces))
                                                                  : undecodedTensor(path_, name, shape, obstacle)});
        }
    }

    fs::path path_;
    Checkpoint& checkpoint_;
    std::map<std::pair<std::string_view, Shape>, const PickleValue*> places_;
    std::map<std::string_view, File> files_;
    std::vector<std::string> missing_;
    int64_t chunks_ = 0;
};

} // namespace

void readDistributed(const fs::path& metadataPath, Checkpoint& checkpoint) {
    const auto file = std::make_shared<const InputFile>(metadataPath);
    if (const std::string start = startOf(*file); !start.starts_with('\x80')) {
        failAt(metadataPath, "{}.", unsupportedFileKind(start));
    }
    const Pickle pickle(pickleAt(*file, 0, limits::distributedInstructions), metadataPath,
                        limits::distributedInstructions);
    checkpoint.container.format = &distributedFormat;
    checkpoint.container.weightFiles.push_back(file);
    DistributedReader(metadataPath, checkpoint).read(pickle.root());
    warnOfUnusualGlobals({&pickle}, metadataPath, checkpoint.container);
}

} // namespace ws
