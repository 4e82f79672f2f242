#include "inference/encoders/named_modules.h"

#include "architecture/refusal.h"
#include "base/text.h"
#include "model/translation/tensor_table.h"

namespace ws {

std::string_view nameWithinBase(std::string_view name, std::string_view base) {
    for (size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.')) {
        if (!isWrapperKey(name.substr(0, dot)) && name.substr(0, dot) != base) {
            break;
        }
        name.remove_prefix(dot + 1);
    }
    return name;
}

NamedModules::NamedModules(Model& model, const std::string& base) : model_(model) {
    for (size_t position = 0; position < model.weights.size(); ++position) {
        Weight& weight = model.weights[position];
        if (weight.name.ends_with("LayerNorm.gamma") || weight.name.ends_with("LayerNorm.beta")) {
            weight.name = siblingOf(weight.name, weight.name.ends_with("gamma") ? "weight" : "bias");
        }
        weight.isDropped = weight.isDropped || isLeftOver(weight) || lastPart(weight.name) == "num_batches_tracked";
        if (weight.isDropped) {
            continue;
        }
        if (const auto [known, isNew] = positions_.emplace(nameWithinBase(weight.name, base), position); !isNew) {
            refuse("it has both '{}' and '{}'", model.weights[known->second].name, weight.name);
        }
    }
}

Module NamedModules::takeTensor(const std::string& name, const Shape& shape) {
    const auto found = positions_.extract(name);
    if (!found) {
        refuse("it has no {}", name);
    }
    Weight& weight = model_.weights[found.mapped()];
    const auto fits = [](int64_t length, int64_t wanted) { return length == wanted || wanted == 0; };
    if (!std::ranges::equal(weight.values->shape(), shape, fits) || weight.values->elements() == 0 ||
        !isWideFloat(weight.values->dtype()) || weight.isNested()) {
        refuse("'{}' is {} of {}, which does not fit the tensors around it", weight.name,
               formatShape(weight.values->shape()), weight.typeName());
    }
    weight.isDropped = true;
    key_ = makeKey("tensor", key_, name, weight.values->key());
    return {.weight = weight.values, .position = found.mapped(), .part = weight.part};
}

Module NamedModules::takeParameter(const std::string& name, const Shape& shape) {
    return taken_.emplace_back(takeTensor(name, shape));
}

Module NamedModules::take(const std::string& module, const Shape& shape, Bias bias) {
    Module found = takeTensor(module + ".weight", shape);
    if (bias == Bias::Present) {
        const Module own = takeTensor(module + ".bias", {found.weight->shape().front()});
        found.bias = own.weight;
        found.biasPosition = own.position;
    }
    return taken_.emplace_back(found);
}

void NamedModules::dropMatching(const Json& globs) {
    std::erase_if(positions_, [&](const auto& entry) {
        const bool matches =
            std::ranges::any_of(globs, [&](const Json& glob) { return matchesGlob(asText(&glob), entry.first); });
        return model_.weights[entry.second].isDropped = matches;
    });
}

void NamedModules::requireAllTaken() const {
    if (!positions_.empty()) {
        refuse("nothing that is implemented uses its '{}'", model_.weights[positions_.begin()->second].name);
    }
}

} // namespace ws
