#include "model/wrappers.h"

namespace ws {

std::string unwrap(Model& model) {
    const auto first = std::ranges::find_if(model.weights, isParameter, &Weight::role);
    std::string prefix;
    for (const std::string& key :
         first == model.weights.end() ? std::vector<std::string>() : split(moduleOf(first->name), '.')) {
        const std::string longer = prefix + key + ".";
        // A second "model" is the one inside transformers' own class.
        if (!isWrapperKey(key) || contains("." + prefix, "." + key + ".") ||
            std::ranges::any_of(model.weights, [&](const Weight& weight) {
                return isParameter(weight.role) && !weight.name.starts_with(longer);
            })) {
            break;
        }
        prefix = longer;
    }
    if (prefix.empty() || (prefix == "model." && !first->name.starts_with("model.model.") &&
                           !model.container.format->namesStartWithKey)) {
        return "";
    }
    for (Weight& weight : model.weights) {
        weight.isDropped = !weight.name.starts_with(prefix);
        weight.name.erase(0, weight.isDropped ? 0 : prefix.size());
    }
    return prefix;
}

} // namespace ws
