// In safetensors, torchao names the parts of "fc.weight" as in "fc._weight_qdata", and describes the weight in the
// metadata under its own name.

#include "formats/torchao.h"

#include "model/packed/assembly.h"

namespace ws {
namespace {

std::string torchaoWeightOf(const StoredTensor& tensor, const TensorPool& pool,
                            const QuantizationSettings& /*settings*/) {
    constexpr std::string_view suffix = "_qdata";
    const std::string_view leaf = lastPart(tensor.name);
    if (!leaf.ends_with(suffix) || !leaf.starts_with('_') || leaf.size() <= suffix.size() + 1) {
        return "";
    }
    const std::string name = siblingOf(tensor.name, leaf.substr(1, leaf.size() - suffix.size() - 1));
    return pool.find(name) != nullptr ? "" : name;
}

TensorPtr decodeTorchao(Assembly& assembly) {
    const auto& metadata = assembly.container().metadata;
    const auto record = metadata.find(assembly.name());
    assembly.packing().type = "torchao";
    assembly.requireKnown(record != metadata.end(), "no description in the metadata");
    const auto description =
        parseJsonObject<SortedJson>(record->second, assembly.container().path, "its description of a torchao weight");
    const SortedJson attributes = description.value("_data", SortedJson());
    const auto typeIn = [&](const char* key) {
        const SortedJson* type = member(attributes, key);
        return type != nullptr ? asText(member(*type, "_data")) : "";
    };
    TorchaoTensor tensor{asText(member(description, "_type")),
                         {},
                         isTrue(member(attributes, "is_swizzled_scales")),
                         typeIn("target_dtype"),
                         typeIn("elem_dtype")};
    assembly.packing().type = tensor.typeName();
    for (const std::string_view part : torchaoParts) {
        tensor.parts[part] = assembly.optionalPart(fmt::format("^{}", part));
    }
    for (const SortedJson& part : description.value("_tensor_data_names", SortedJson())) {
        assembly.part("^" + asText(&part));
    }
    const ElementType* type = findElementType(&ElementType::name, typeIn("dtype") + typeIn("orig_dtype"));
    assembly.packing().unpackedType =
        assembly.settings().modelType.value_or(type != nullptr && isWideFloat(type->id) ? type->id : DType::BF16);
    TensorPtr values = tensor.decoded();
    if (const std::optional<Shape> shape = asSizes(member(attributes, "shape"));
        shape && (!values || values->shape() != *shape)) {
        assembly.setShape(*shape);
        throw Assembly::CountedOnly();
    }
    assembly.requireKnown(values != nullptr, "a layout that is not known");
    assembly.setShape(values->shape());
    return values;
}

std::vector<std::string_view> torchaoPartNames() {
    static std::array<std::string, torchaoParts.size()> names;
    std::ranges::transform(torchaoParts, names.begin(), [](std::string_view part) { return fmt::format("^{}", part); });
    return {names.begin(), names.end()};
}

} // namespace

const Scheme torchaoScheme{torchaoWeightOf, torchaoPartNames(), decodeTorchao};

} // namespace ws
