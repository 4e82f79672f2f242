#include "model/packed/leftovers.h"

#include "model/classify.h"

namespace ws {
namespace {

bool containsAny(std::string_view text, std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

/// Scales of activations and of the cache leave a weight's values as they are.
bool isAboutActivations(std::string_view leaf) {
    return containsAny(leaf, {"input", "output", "activation", "_act", "act_", "bias"}) ||
           isOneOf(leaf.substr(0, leaf.find('_')), {"q", "k", "v", "kv", "prob"});
}

bool namesQuantizationData(std::string_view leaf) {
    return !isAboutActivations(leaf) &&
           containsAny(lowerCase(leaf), {"scale", "zero", "absmax", "codebook", "centroid", "lookup", "lut", "smooth",
                                         "hadamard", "rotation"});
}

/// The name's last part, if only quantization libraries use it.
std::string_view libraryPartName(const TensorPool& pool, const std::string& name) {
    const std::string_view leaf = lastPart(name);
    if (isOneOf(leaf, {"weight_scale", "weight_scale_inv"})) {
        // A model may be saved with its scales worked out and its weights not yet rounded.
        const Tensor* weight = pool.find(siblingOf(name, "weight"));
        return weight != nullptr && isWideFloat(weight->dtype()) ? "" : leaf;
    }
    if (leaf == "scales") {
        const Tensor* weight = pool.find(siblingOf(name, "weight"));
        return weight != nullptr && !isFloat(weight->dtype()) ? leaf : "";
    }
    return leaf.ends_with("_qdata") || name.ends_with("weight._data") ||
                   isOneOf(leaf, {"scales_and_zeros", "absmax", "SCB", "qweight", "qzeros", "weight_packed", "W_q",
                                  "q_weight", "trellis", "weight_scale_2", "gate_up_proj_blocks"})
               ? leaf
               : "";
}

} // namespace

bool mayHoldCodes(const StoredTensor& tensor) {
    const ElementType& type = elementType(tensor.values->dtype());
    const bool isNarrow =
        type.kind == NumberKind::Integer ? type.bytes <= 4 : type.kind == NumberKind::Float && type.bytes == 1;
    if (!isNarrow || tensor.encoding || tensor.values->shape().size() < 2 || !contains(tensor.name, ".")) {
        return false;
    }
    const std::string leaf = lowerCase(lastPart(tensor.name));
    return !containsAny(leaf, {"mask", "index", "indices", "idx", "ids", "bias", "scale", "zero"}) &&
           roleOf(tensor) != Role::Optimizer;
}

bool mayBePacked(const StoredTensor& tensor) {
    // Narrower codes are packed into unsigned bytes or into words.
    return mayHoldCodes(tensor) && !isFloat(tensor.values->dtype()) &&
           (tensor.values->dtype() != DType::I8 || lastPart(tensor.name) != "weight");
}

std::string_view unknownPartOf(const TensorPool& pool, const std::string& weight) {
    const bool ownsModule = lastPart(weight) == "weight";
    for (const StoredTensor* other : pool.startingWith(ownsModule ? siblingOf(weight, "") : weight)) {
        const std::string_view leaf = lastPart(other->name);
        const bool continuesName = other->name.starts_with(weight + ".") || other->name.starts_with(weight + "_");
        const bool isBeside = ownsModule && moduleOf(other->name) == moduleOf(weight);
        if (ownsModule ? (continuesName && !isAboutActivations(leaf)) || (isBeside && namesQuantizationData(leaf))
                       : continuesName && namesQuantizationData(leaf)) {
            return leaf;
        }
    }
    return "";
}

std::string_view signOfUnknownScheme(const TensorPool& pool, const StoredTensor& tensor) {
    const std::string_view own = libraryPartName(pool, tensor.name);
    if (!own.empty() || !mayHoldCodes(tensor)) {
        return own;
    }
    // An 8-bit float may be a plain parameter, of a module that has others with any names.
    const bool isPlainFloat = isFloat(tensor.values->dtype()) && lastPart(tensor.name) != "weight";
    const std::string start = isPlainFloat ? tensor.name : siblingOf(tensor.name, "");
    for (const StoredTensor* other : pool.startingWith(start)) {
        if (const std::string_view leaf = lastPart(other->name);
            other != &tensor && namesQuantizationData(leaf) &&
            (other->name.starts_with(tensor.name) || moduleOf(other->name) == moduleOf(tensor.name))) {
            return leaf;
        }
    }
    return "";
}

} // namespace ws
