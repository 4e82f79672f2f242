#include "formats/pytorch/pt2.h"

#include "formats/pytorch/reader.h"
#include "formats/refusals.h"
#include "tensor/layout.h"

#include <set>

namespace ws {
namespace {

/// By the ScalarType of torch.export's schema.
const ElementType* exportedType(int64_t number) {
    constexpr std::array<std::string_view, 14> first{"",          "uint8",      "int8",    "int16",   "int32",
                                                     "int64",     "float16",    "float32", "float64", "",
                                                     "complex64", "complex128", "bool",    "bfloat16"};
    constexpr std::array<std::string_view, 8> later{"uint16",          "float8_e4m3fn",   "float8_e5m2",
                                                    "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu",
                                                    "uint32",          "uint64"};
    const auto index = static_cast<size_t>(number);
    constexpr size_t firstOfLater = 28;
    return findElementType(&ElementType::name, index < first.size()                  ? first.at(index)
                                               : index - firstOfLater < later.size() ? later.at(index - firstOfLater)
                                                                                     : "");
}

/// A size is {"as_int": 3}, or else symbolic.
std::optional<int64_t> exportedSize(const SortedJson* size) {
    return size != nullptr ? asSize(member(*size, "as_int")) : std::nullopt;
}

std::optional<Shape> exportedSizes(const SortedJson* sizes) {
    Shape shape;
    for (size_t index = 0; sizes != nullptr && sizes->is_array() && index < sizes->size(); ++index) {
        shape.push_back(exportedSize(&sizes->at(index)).value_or(-1));
    }
    return std::ranges::count(shape, -1) == 0 ? std::optional(shape) : std::nullopt;
}

StoredTensor rawPayload(const ZipArchive& archive, const std::string& name, const std::string& file,
                        const SortedJson& layout) {
    const ZipArchive::Entry* entry = archive.find(file);
    if (entry == nullptr) {
        failDamaged(archive.path(), "the storage of tensor '{}' is not in it", name);
    }
    const std::optional<Shape> shape = exportedSizes(member(layout, "sizes"));
    const ElementType* type = exportedType(asSize(member(layout, "dtype")).value_or(0));
    if (shape && (type == nullptr || (entry->bytes == 0 && elementCount(*shape) > 0))) {
        return {name, undecodedTensor(archive.path(), name, *shape,
                                      type == nullptr ? "its type is not known" : "it was saved without any")};
    }
    return {name,
            viewOfStorage(archive.path(), name, archive.bytesOf(*entry), type != nullptr ? type->id : DType::U8, shape,
                          exportedSizes(member(layout, "strides")), exportedSize(member(layout, "storage_offset")))};
}

/// From a config that lists tensors, each with a file beside it.
std::vector<StoredTensor> readPayloads(Job& job, const ZipArchive& archive, const std::string& configName,
                                       Container& container) {
    const auto config = parseJsonObject<SortedJson>(archive.read(*archive.find(configName), limits::jsonBytes),
                                                    archive.path(), "its list of tensors");
    const SortedJson listed = config.value("config", SortedJson());
    std::vector<StoredTensor> tensors;
    for (const auto& [name, payload] : listed.items()) {
        job.throwIfCancelled();
        const SortedJson* layout = member(payload, "tensor_meta");
        if (layout == nullptr || !layout->is_object()) {
            continue; // An object of a custom class
        }
        const std::string file = configName.substr(0, configName.rfind('/') + 1) + asText(member(payload, "path_name"));
        std::vector<StoredTensor> own = isTrue(member(payload, "use_pickle"))
                                            ? tensorsSavedIn(job, archive, file, container)
                                            : std::vector{rawPayload(archive, name, file, *layout)};
        if (own.empty()) {
            failDamaged(archive.path(), "the storage of tensor '{}' is not in it", name);
        }
        StoredTensor& tensor = tensors.emplace_back(std::move(own.front()));
        tensor.name = name;
        tensor.requiresGrad = isTrue(member(payload, "is_param"))
                                  ? std::optional(isTrue(member(*layout, "requires_grad")))
                                  : std::nullopt;
    }
    return tensors;
}

/// `name` in a path that is `before`, the name and `after`. Empty for any other path.
std::string nameBetween(std::string_view path, const std::string& before, std::string_view after) {
    const bool fits = path.size() > before.size() + after.size() && path.starts_with(before) && path.ends_with(after);
    return std::string(fits ? path.substr(before.size(), path.size() - before.size() - after.size()) : "");
}

/// With its slash. Empty if the archive is of another kind.
std::optional<std::string> pt2RootOf(const ZipArchive& archive) {
    for (const auto& entry : archive.entries()) {
        const std::string path = "/" + entry.first;
        if (const size_t compiled = path.find("/data/aotinductor/"); compiled != std::string::npos) {
            return path.substr(1, compiled);
        }
        if (path.ends_with("/archive_format") || path.ends_with("/serialized_exported_program.json")) {
            return path.substr(1, path.rfind('/'));
        }
    }
    return std::nullopt;
}

using Programs = std::map<std::string, std::vector<StoredTensor>>;

Programs exportedPrograms(Job& job, const ZipArchive& archive, const std::string& root,
                          const std::set<std::string>& paths, Container& container) {
    Programs programs;
    for (const std::string& path : paths) {
        for (const auto& [before, after] : {std::pair{"data/weights/", "_weights_config.json"},
                                            {"data/constants/", "_constants_config.json"},
                                            {"data/weights/", ".pt"},
                                            {"data/constants/", ".pt"},
                                            {"serialized_", "ate_dict.pt"}}) {
            const std::string model = nameBetween(path, root + before, after);
            if (model.empty()) {
                continue;
            }
            // Before PyTorch 2.9 the tensors were in one file of torch.save.
            for (StoredTensor& tensor : path.ends_with(".pt") ? tensorsSavedIn(job, archive, path, container)
                                                              : readPayloads(job, archive, path, container)) {
                tensor.use = tensor.requiresGrad.has_value() ? StoredTensor::Use::Unknown : StoredTensor::Use::Buffer;
                programs[model].push_back(std::move(tensor));
            }
        }
    }
    return programs;
}

} // namespace

TensorPtr viewOfStorage(const fs::path& path, const std::string& name, const TensorPtr& bytes, DType dtype,
                        const std::optional<Shape>& shape, const std::optional<Shape>& strides,
                        std::optional<int64_t> offset) {
    if (!shape || !strides || !offset || shape->size() != strides->size() || shape->size() > limits::rank) {
        failNotUnderstood(path, "tensor '{}' lacks a valid shape or layout", name);
    }
    const int64_t extent = stridedExtent(*shape, *strides);
    if (extent > 0 && checkedMul(checkedAdd(*offset, extent), bytesOf(dtype)) > bytes->elements()) {
        failDamaged(path, "tensor '{}' reaches past the {} bytes of its storage", name, bytes->elements());
    }
    return stridedView(viewOfBytes(bytes, extent > 0 ? *offset * bytesOf(dtype) : 0, dtype, {extent}), *shape,
                       *strides);
}

std::vector<StoredTensor> tensorsSavedIn(Job& job, const ZipArchive& archive, const std::string& entry,
                                         Container& container) {
    const ZipArchive::Entry* found = archive.find(entry);
    const std::unique_ptr<ZipArchive> inner =
        found != nullptr && !found->deflated ? ZipArchive::open(archive.dataOf(*found)) : nullptr;
    if (!inner) {
        failNotUnderstood(archive.path(), "its {} is missing, compressed or no file of torch.save", asUtf8(entry));
    }
    Checkpoint own;
    readPyTorchZip(job, *inner, own);
    container.includeFilesOf(own.container);
    std::ranges::for_each(own.container.warnings, std::bind_front(&Container::warnOnce, &container));
    container.countsAreUncertain = container.countsAreUncertain || own.container.countsAreUncertain;
    return std::move(own.tensors);
}

bool isPt2(const ZipArchive& archive) {
    return pt2RootOf(archive).has_value();
}

void readPt2(Job& job, const ZipArchive& archive, Checkpoint& checkpoint) {
    const std::string root = pt2RootOf(archive).value_or("");
    std::set<std::string> paths;
    std::ranges::transform(archive.entries(), std::inserter(paths, paths.end()),
                           [](const auto& entry) { return entry.first; });
    Programs programs = exportedPrograms(job, archive, root, paths, checkpoint.container);
    const std::string compiled = root + "data/aotinductor/";
    for (const std::string& path : paths) {
        const std::string rest = nameBetween(path, compiled, "");
        // The exported program, where it is there too, has the same weights and all of them.
        if (const std::string model = rest.substr(0, rest.find('/')); model != rest && !programs.contains(model)) {
            programs[model] = readCompiledModel(job, archive, root, compiled + model + "/", checkpoint.container);
        }
    }
    for (auto& [model, tensors] : programs) {
        for (StoredTensor& tensor : tensors) {
            tensor.name.insert(0, programs.size() > 1 ? asUtf8(model) + "." : "");
            checkpoint.tensors.push_back(std::move(tensor));
        }
    }
}

} // namespace ws
