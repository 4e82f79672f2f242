#include "export/pytorch_file.h"

#include "formats/pytorch/pickled.h"
#include "formats/pytorch/placing.h"
#include "formats/pytorch/reader.h"
#include "formats/pytorch/tensor_pickler.h"

namespace ws {
namespace {

/// Not the file's own name, as in PyTorch, so that the size is known before the name is.
constexpr std::string_view rootFolder = "archive/";

/// One tensor of the pickle: a stored entry of a weight, or all of a nested weight.
struct StorageSlot {
    size_t weight;
    size_t entry;
};

Outline outlineOf(const Container& source) {
    if (source.format->holdsObjects && source.weightFiles.size() == 1) {
        return readOutline(source.weightFiles.front());
    }
    Outline flat;
    if (!source.plainValues.empty()) {
        flat.losses.push_back(fmt::format("Of this source only tensors are kept, so the other values under {} are "
                                          "left out.",
                                          listSome(source.plainValues)));
    }
    return flat;
}

/// Equal keys mean equal values, which is shared storage for tensors of a file and chance for those made in memory.
/// The latter get an owner, so that training one does not change another.
std::string ownerOf(const Weight& weight, const TensorToPlace& placed) {
    if (weight.packing) {
        return weight.ownerId();
    }
    const bool mayShare =
        weight.values->elements() > 0 && !placed.wasArray && (placed.hadOwnPlace || isParameter(weight.role));
    return mayShare ? "" : weight.id;
}

/// In the order in which `computeWeights` numbers them.
std::vector<TensorPickler::Array> arraysOf(const Weight& weight, const TensorToPlace& placed) {
    std::vector<TensorPickler::Array> arrays;
    const auto add = [&](DType dtype, const Shape& shape, const Key& values, const std::string& owner) {
        arrays.push_back({dtype, shape, makeKey("storage", dtype, shape, values, owner)});
    };
    if (weight.isNested()) {
        for (const StoredTensor& part : weight.encoding->parts) {
            add(part.values->dtype(), part.values->shape(), part.values->key(), "");
        }
        return arrays;
    }
    const std::vector<TensorEntry> entries = weight.writtenEntries();
    const size_t computed = entries.size() - (weight.packing ? weight.packing->parts.size() : 0);
    for (size_t entry = 0; entry < entries.size(); ++entry) {
        const Tensor& values = entry < computed ? *weight.values : *weight.packing->parts[entry - computed].values;
        add(entries[entry].dtype, entries[entry].shape,
            weight.packing ? makeKey("part", values.key(), entry) : values.key(), ownerOf(weight, placed));
    }
    return arrays;
}

/// Of a packed weight's entries, only the original beside a pruning mask is still the parameter.
TensorPickler::Flags flagsOf(const Weight& weight, const TensorToPlace& placed) {
    if (weight.packing && !placed.name.ends_with("_orig")) {
        return {};
    }
    return {weight.requiresGrad.has_value(), weight.requiresGrad.value_or(placed.tracksGradient)};
}

void addRecord(PyTorchFile& file, std::string_view name, std::string content) {
    const size_t entry = file.zip.add(fmt::format("{}{}", rootFolder, name), std::ssize(content));
    file.records.emplace(entry, std::move(content));
}

void addStorages(PyTorchFile& file, const TensorPickler& pickler,
                 const std::vector<std::vector<TensorPickler::Array>>& arrays) {
    const size_t first = file.zip.entries().size();
    const std::vector<int64_t>& sizes = pickler.storageBytes();
    for (size_t storage = 0; storage < sizes.size(); ++storage) {
        file.zip.add(fmt::format("{}data/{}", rootFolder, storage), sizes[storage]);
    }
    std::vector<bool> filled(sizes.size());
    for (const std::vector<TensorPickler::Array>& ofWeight : arrays) {
        auto& entries = file.entries.emplace_back();
        for (const TensorPickler::Array& array : ofWeight) {
            const size_t storage = pickler.storageOf(array);
            entries.push_back(filled[storage] ? std::nullopt : std::optional(first + storage));
            filled[storage] = true;
        }
    }
}

/// The model in which a nested weight is written as its parts, as a packed one is.
Model withNestedParts(Model model) {
    for (Weight& weight : model.weights) {
        if (weight.isNested()) {
            const DType dtype = weight.values->dtype();
            weight.packing =
                std::make_shared<Packing>(Packing{weight.encoding->type, dtype, dtype, weight.encoding->parts});
        }
    }
    return model;
}

} // namespace

void layOutPyTorchFile(ExportPlan& plan, std::map<std::string, std::string> metadata) {
    const Model& model = plan.edited.model;
    std::vector<StorageSlot> slots;
    std::vector<TensorToPlace> tensors;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        size_t entry = 0;
        for (TensorEntry& stored : weight.isDropped ? std::vector<TensorEntry>() : weight.writtenEntries()) {
            slots.push_back({index, entry++});
            tensors.push_back({std::move(stored.name), weight.id});
        }
    }
    Outline outline = outlineOf(model.container);
    placeTensors(outline, tensors);

    std::vector<std::vector<TensorPickler::Array>> arrays(model.weights.size());
    TensorPickler pickler;
    const std::string root = pickleOf(outline.root, [&](size_t number) {
        const Weight& weight = model.weights[slots[number].weight];
        std::vector<TensorPickler::Array>& own = arrays[slots[number].weight];
        if (own.empty()) {
            own = arraysOf(weight, tensors[number]);
        }
        const TensorPickler::Flags flags = flagsOf(weight, tensors[number]);
        return weight.isNested() ? pickler.nested(*weight.encoding, own, flags)
                                 : pickler.plain(own[slots[number].entry], flags);
    });

    // There is no .format_version, which would promise PyTorch the very offsets of its own writer.
    PyTorchFile file;
    addRecord(file, "data.pkl", pickled::document(root));
    addRecord(file, "byteorder", "little");
    addStorages(file, pickler, arrays);
    addRecord(file, "version", "3\n");
    if (metadata["format"] != "pt" && !metadata["format"].empty()) {
        outline.losses.emplace_back("The metadata key 'format' belongs to safetensors, and is left out.");
    }
    metadata.erase("format");
    if (!metadata.empty()) {
        addRecord(file, metadataRecordName, SortedJson(metadata).dump());
    }
    plan.files.push_back({"pytorch_model.bin", "", file.zip.fileBytes()});
    plan.pyTorch = std::make_shared<const PyTorchFile>(std::move(file));
    std::ranges::move(outline.losses, std::back_inserter(plan.edited.losses));
}

std::vector<Change> writePyTorchFile(Job& job, const ExportPlan& plan, const std::vector<size_t>& kept,
                                     const OutputFile& file) {
    const PyTorchFile& layout = *plan.pyTorch;
    ZipWriter zip(layout.zip, file);
    std::vector<Change> changes =
        computeWeights(job, withNestedParts(plan.edited.model), kept,
                       [&](size_t weight, size_t entry, int64_t offset, const void* data, int64_t bytes) {
                           if (const std::optional<size_t> place = layout.entries[weight][entry]) {
                               zip.write(*place, offset, data, bytes);
                           }
                       });
    for (const auto& [entry, content] : layout.records) {
        zip.write(entry, 0, content.data(), std::ssize(content));
    }
    zip.finish();
    return changes;
}

} // namespace ws
