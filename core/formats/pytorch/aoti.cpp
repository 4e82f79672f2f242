// AOTInductor links a model's constants into its shared library, end to end, and describes them in the source beside
// that, in lines such as `constants_info_[0].shape = {3, 5};`. On request it saves each in a file instead.

#include "base/elf_symbol.h"
#include "formats/pytorch/pt2.h"
#include "formats/refusals.h"
#include "tensor/layout.h"

namespace ws {
namespace {

using ConstantFields = std::map<std::string, std::string>;

std::map<int64_t, ConstantFields> describedConstants(std::string_view source) {
    constexpr std::string_view mark = "constants_info_[";
    std::map<int64_t, ConstantFields> constants;
    for (size_t at = source.find(mark); at != std::string_view::npos; at = source.find(mark, at)) {
        at += mark.size();
        const std::string_view line = source.substr(at, source.find('\n', at) - at);
        const size_t bracket = line.find("].");
        const size_t equals = line.find(" = ");
        const std::optional<int64_t> index = parseSize(line.substr(0, bracket));
        if (index && bracket < equals && equals != std::string_view::npos && line.ends_with(';')) {
            std::string value(line.substr(equals + 3));
            std::erase_if(value, [](char letter) { return contains("\"{}; ", {&letter, 1}); });
            constants[*index][std::string(line.substr(bracket + 2, equals - bracket - 2))] = value;
        }
        at += line.size();
    }
    return constants;
}

std::optional<Shape> listedSizes(const std::string& list) {
    Shape sizes;
    for (const std::string& size : list.empty() ? std::vector<std::string>() : split(list, ',')) {
        sizes.push_back(parseSize(size).value_or(-1));
    }
    return std::ranges::count(sizes, -1) == 0 ? std::optional(sizes) : std::nullopt;
}

/// Where the constants start in the library. Those of a large model are at its end, before a number that the symbol
/// holds too, after their size.
int64_t startOfConstants(const FileRegion& library, int64_t bytes) {
    const std::optional<int64_t> start = offsetOfSymbol(library, "_binary_constants_bin_start");
    const std::optional<int64_t> end = offsetOfSymbol(library, "_binary_constants_bin_end");
    std::array<int64_t, 3> numbers{};
    if (start && end && *end - *start == 2 * sizeof(int64_t)) {
        library.file->read(library.start + *start, 2 * sizeof(int64_t), numbers.data());
        library.file->read(library.start + library.bytes - int64_t{sizeof(int64_t)}, sizeof(int64_t), &numbers[2]);
        if (numbers[1] == numbers[2] && numbers[0] >= bytes && numbers[0] <= library.bytes) {
            return library.bytes - numbers[0];
        }
    }
    if (!start || !end || *end - *start < bytes) {
        failAt(library.file->path(),
               "it was compiled without its weights; open the checkpoint that they are loaded from.");
    }
    return *start;
}

const ZipArchive::Entry* entryEndingIn(const ZipArchive& archive, const std::string& folder, std::string_view ending) {
    for (const auto& [name, entry] : archive.entries()) {
        if (name.starts_with(folder) && name.ends_with(ending) && !name.ends_with("kernel.cpp")) {
            return &entry;
        }
    }
    return nullptr;
}

std::vector<StoredTensor> linkedConstants(const ZipArchive& archive, const std::string& folder) {
    const ZipArchive::Entry* source = entryEndingIn(archive, folder, ".cpp");
    const ZipArchive::Entry* library = entryEndingIn(archive, folder, ".so");
    if (source == nullptr || library == nullptr || library->deflated || source->bytes > limits::scriptBytes) {
        failNotUnderstood(archive.path(),
                          "its compiled library or the source of that is missing, compressed or past {}",
                          formatBytes(limits::scriptBytes));
    }
    std::map<int64_t, ConstantFields> constants = describedConstants(archive.read(*source, source->bytes));
    std::erase_if(constants, [](auto& constant) {
        return constant.second.contains("from_folded") && constant.second.at("from_folded") == "true";
    });
    int64_t bytes = 0;
    for (auto& constant : constants) {
        bytes = checkedAdd(bytes, parseSize(constant.second["data_size"]).value_or(0));
    }
    int64_t start = constants.empty() ? 0 : startOfConstants(archive.dataOf(*library), bytes);
    std::vector<StoredTensor> tensors;
    for (auto& [index, fields] : constants) {
        const std::string name = asUtf8(fields["original_fqn"].empty() ? fields["name"] : fields["original_fqn"]);
        const TensorPtr storage =
            sliced(archive.bytesOf(*library), start, {parseSize(fields["data_size"]).value_or(0)});
        start += storage->elements();
        constexpr std::string_view typePrefix = "cached_torch_dtype_";
        const ElementType* type =
            findElementType(&ElementType::name,
                            fields["dtype"].starts_with(typePrefix) ? fields["dtype"].substr(typePrefix.size()) : "");
        const std::optional<Shape> shape = listedSizes(fields["shape"]);
        tensors.push_back({name, type == nullptr || !contains(fields["layout"], "trided")
                                     ? undecodedTensor(archive.path(), name, shape.value_or(Shape{0}),
                                                       "it was compiled into a layout or type that is not known")
                                     : viewOfStorage(archive.path(), name, storage, type->id, shape,
                                                     listedSizes(fields["stride"]), parseSize(fields["offset"]))});
        if (contains(fields["type"], "::Buffer") || contains(fields["type"], "::TensorConstant")) {
            tensors.back().use = StoredTensor::Use::Buffer;
        }
    }
    return tensors;
}

/// Each is listed as [file, shape, strides, offset], a view of the storage of the tensor in that file.
std::vector<StoredTensor> savedConstants(Job& job, const ZipArchive& archive, const std::string& root,
                                         const ZipArchive::Entry& list, Container& container) {
    const auto config =
        parseJsonObject<SortedJson>(archive.read(list, limits::jsonBytes), archive.path(), "its list of tensors");
    std::vector<StoredTensor> tensors;
    for (const auto& [name, place] : config.items()) {
        const std::vector<StoredTensor> saved =
            place.is_array() && place.size() == 4
                ? tensorsSavedIn(job, archive, root + "data/weights/" + asText(&place[0]), container)
                : std::vector<StoredTensor>();
        if (saved.size() != 1) {
            failNotUnderstood(archive.path(), "it does not say where tensor '{}' is", name);
        }
        const TensorPtr& whole = saved.front().values;
        if (asSizes(&place[1]) != whole->shape() || asSize(&place[3]) != 0) {
            tensors.push_back({name, undecodedTensor(archive.path(), name, asSizes(&place[1]).value_or(Shape{0}),
                                                     "it is a view of a part of another tensor")});
        } else {
            tensors.push_back({name, whole});
        }
    }
    return tensors;
}

} // namespace

std::vector<StoredTensor> readCompiledModel(Job& job, const ZipArchive& archive, const std::string& root,
                                            const std::string& folder, Container& container) {
    container.warnOnce("The counts are uncertain, since AOTInductor writes small tensors into its code, and may fold "
                       "or repack others.");
    container.countsAreUncertain = true;
    const ZipArchive::Entry* list = archive.find(folder + "weights_config.json");
    return list != nullptr ? savedConstants(job, archive, root, *list, container) : linkedConstants(archive, folder);
}

} // namespace ws
