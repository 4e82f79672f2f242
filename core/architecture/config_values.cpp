#include "architecture/config_values.h"

#include "base/text.h"

#include <cmath>

namespace ws {
namespace {

double requirePositive(double number, std::string_view key) {
    if (std::isnan(number) || number < std::numeric_limits<float>::min() ||
        number > std::numeric_limits<float>::max()) {
        refuse("its config has no positive number as {}", key);
    }
    return number;
}

std::string keyOrName(const Architecture& architecture, const std::string& name) {
    const std::string key = architecture.keyOf(name);
    return key.empty() ? name : key;
}

/// Layers may differ only in the keys that set their axes, and only where the family's class reads them so.
void requireUsualLayers(const Architecture& architecture) {
    const Json* layers = setting(architecture.config(), "per_layer_config");
    if (layers == nullptr || !architecture.family().fact("/per_layer").contains("per_layer_config")) {
        requireUsual(architecture.config(), "per_layer_config", {Json::object()});
        return;
    }
    for (const Json& own : *layers) {
        for (const auto& [key, value] : own.items()) {
            if (!isOneOf(key, {"head_dim", "num_key_value_heads"})) {
                refuse("its per_layer_config sets {}, which is not supported there", key);
            }
        }
    }
}

} // namespace

const Json* setting(const Json& object, const char* key) {
    const Json* value = member(object, key);
    return value != nullptr && !value->is_null() ? value : nullptr;
}

int64_t sizeIn(const Json& object, const char* key, int64_t fallback) {
    const Json* value = setting(object, key);
    const int64_t size = value != nullptr ? asSize(value).value_or(0) : fallback;
    if (size < 1 || size > INT32_MAX) {
        refuse("its config has no usable size as {}", key);
    }
    return size;
}

double numberIn(const Json& object, const char* key, double fallback) {
    const Json* value = setting(object, key);
    return requirePositive(value != nullptr ? asNumber(value).value_or(0) : fallback, key);
}

void requireUsual(const Json& object, const char* key, const std::vector<Json>& usual) {
    if (const Json* value = setting(object, key); value != nullptr && std::ranges::count(usual, *value) == 0) {
        refuse("its config sets {} to {}, which is not supported there", key, value->dump());
    }
}

void requireUsual(const Json& object, const Json& table) {
    for (const auto& [key, values] : table.items()) {
        requireUsual(object, key.c_str(), values.get<std::vector<Json>>());
    }
}

int64_t positiveSize(const Architecture& architecture, const std::string& name, int64_t layer) {
    const int64_t size = architecture.size(name, layer);
    if (size < 1) {
        refuse("its config has no usable size as {}", keyOrName(architecture, name));
    }
    return size;
}

double positiveNumber(const Architecture& architecture, const std::string& name, int64_t layer, double fallback) {
    const Json value = architecture.value(name, layer);
    return requirePositive(value.is_null() ? fallback : asNumber(&value).value_or(0), keyOrName(architecture, name));
}

double scoreScaleOf(const Architecture& architecture, int64_t layer) {
    const auto headSize = static_cast<double>(positiveSize(architecture, "head_size", layer));
    const double usual = architecture.holds("leaves_scores_unscaled", layer)
                             ? 1
                             : 1 / std::sqrt(positiveNumber(architecture, "score_size", layer, headSize));
    return positiveNumber(architecture, "score_scale", layer, usual) /
           static_cast<double>(architecture.holds("divides_scores_by_layer", layer) ? layer + 1 : 1);
}

void requireAsDescribed(const Json& wholeConfig, const Architecture& architecture) {
    // transformers' own classes ignore keys that they do not know, so only theirs can change what a model computes.
    if (const Json* classes = setting(wholeConfig, "auto_map")) {
        for (const auto& [name, code] : classes->items()) {
            if (name.starts_with("AutoModel")) {
                refuse("the auto_map in its config names code of its own, which may compute anything");
            }
        }
    }
    requireUsualLayers(architecture);
    requireUsual(architecture.config(), architecture.family().fact("/requires"));
    requireUsual(architecture.config(), familyOf(asText(member(wholeConfig, "model_type"))).fact("/requires"));
}

void requireLanguageModelClass(const Json& wholeConfig) {
    const Json* classes = setting(wholeConfig, "architectures");
    if (classes == nullptr || !classes->is_array() || classes->empty()) {
        return;
    }
    const std::string& own = familyOf(asText(member(wholeConfig, "model_type"))).className;
    const std::string stem = lowerCase(own.substr(0, std::min(own.find("For"), own.find("LMHead"))));
    const std::string name = asText(&classes->front());
    if (!isOneOf(lowerCase(name), {lowerCase(own), stem + "model", stem + "textmodel"})) {
        refuse("it is a {}, and not a {}", name, own);
    }
}

} // namespace ws
