#include "architecture/architecture.h"

#include "architecture/formula.h"
#include "base/checked.h"
#include "base/text.h"

namespace ws {
namespace {

constexpr const char* textConfigKey = "text_config";

/// transformers pads the keys of `per_layer_config` with zeros.
const Json* layersOwn(const Json& config, const std::string& key, int64_t layer) {
    const Json* layers = member(config, "per_layer_config");
    if (layers != nullptr && layers->is_object()) {
        for (const auto& [number, settings] : layers->items()) {
            if (parseSize(number) == layer) {
                return member(settings, key.c_str());
            }
        }
    }
    return nullptr;
}

const Json* formulaNamed(const Family& family, const std::string& name) {
    const Json* axis = member(family.fact("/axes"), name.c_str());
    return axis != nullptr ? axis : member(family.fact("/settings"), name.c_str());
}

} // namespace

std::optional<Architecture> Architecture::of(const Json& config) {
    const Family& family = familyOf(asText(member(config, "model_type")));
    if (!family.hasLanguageModel()) {
        return family.isDescribed() ? std::optional(Architecture(family, config, false)) : std::nullopt;
    }
    const Json* text = member(config, textConfigKey);
    if (text == nullptr || !text->is_object()) {
        return std::nullopt;
    }
    const Family& language =
        familyOf(asText(text->contains("model_type") ? member(*text, "model_type") : &family.fact("/language_model")));
    return language.rows.empty() ? std::nullopt : std::optional(Architecture(language, *text, true));
}

Architecture Architecture::withSizes(const Family& family, const std::vector<std::pair<std::string, Json>>& sizes) {
    Architecture architecture(family, Json::object(), false);
    architecture.hasDefaults_ = false;
    for (const auto& [name, size] : sizes) {
        if (const std::string key = architecture.keyOf(name); !key.empty()) {
            architecture.config_[key] = size;
        }
    }
    return architecture;
}

Json Architecture::wholeConfig(Json original) const {
    (isNested_ ? original[textConfigKey] : original) = config_;
    return original;
}

Architecture Architecture::with(const std::string& key, Json value) const {
    Json config = config_;
    // transformers reads such a name in place of the family's own.
    if (const std::string alias = asText(member(family_->fact("/aliases"), key.c_str())); config.contains(alias)) {
        config[alias] = value;
    }
    config[key] = std::move(value);
    return withConfig(std::move(config));
}

Architecture Architecture::withConfig(Json config) const {
    Architecture changed = *this;
    changed.config_ = std::move(config);
    return changed;
}

Json Architecture::setting(const std::string& key, std::optional<int64_t> layer) const {
    const Json* stated = layer ? layersOwn(config_, key, *layer) : nullptr;
    if (const Json* alias = member(family_->fact("/aliases"), key.c_str()); stated == nullptr && alias != nullptr) {
        stated = member(config_, asText(alias).c_str());
    }
    stated = stated != nullptr ? stated : member(config_, key.c_str());
    stated = stated != nullptr || !hasDefaults_ ? stated : member(family_->fact("/defaults"), key.c_str());
    return stated != nullptr ? *stated : Json();
}

Json Architecture::named(std::string_view name, int64_t layer) const {
    if (name.starts_with('$')) {
        return setting(std::string(name.substr(1)), layer);
    }
    if (name == "layer") {
        return layer;
    }
    const Json* formula = formulaNamed(*family_, std::string(name));
    if (formula == nullptr) {
        return {};
    }
    return formula->is_string() ? value(asText(formula), layer) : *formula;
}

Json Architecture::value(std::string_view formula, int64_t layer) const {
    return evaluateFormula(formula, [&](std::string_view name) { return named(name, layer); });
}

int64_t Architecture::size(std::string_view formula, int64_t layer) const {
    const Json found = value(formula, layer);
    if (!found.is_null() && !found.is_boolean() && asSize(&found).value_or(INT64_MAX) > INT32_MAX) {
        const std::string key = keyOf(std::string(formula));
        refuse("its config has no usable size as {}", key.empty() ? formula : key);
    }
    return wholeNumberOf(found, formula);
}

bool Architecture::holds(std::string_view formula, int64_t layer) const {
    return isTruthy(value(formula, layer));
}

std::string Architecture::keyOf(const std::string& name) const {
    const std::string formula = asText(formulaNamed(*family_, name));
    return formula.starts_with('$') ? formula.substr(1, formula.find(' ') - 1) : "";
}

int64_t Architecture::depthOf(Stack stack) const {
    return stack == Stack::None ? 1 : size(stack == Stack::Encoder ? "encoder_layers" : "layers");
}

bool Architecture::hasBlock(Block block, int64_t layer) const {
    // A router comes with its experts.
    const std::string name(blockName(block == Block::Router ? Block::Experts : block));
    if (const Json* formula = member(family_->fact("/blocks"), name.c_str())) {
        return holds(asText(formula), layer);
    }
    return std::ranges::any_of(family_->rows, [&](const TensorRow& row) { return row.part.block == block; });
}

bool Architecture::hasRow(const TensorRow& row, int64_t layer) const {
    return (row.stack != Stack::Layers || hasBlock(row.part.block, layer)) &&
           (row.when.empty() || holds(row.when, layer));
}

int64_t Architecture::windowOf(int64_t layer) const {
    const Json type = value("layer_type", layer);
    if (type.is_null() || type == "full_attention" || !hasBlock(Block::Attention, layer)) {
        return 0;
    }
    if (type != (holds("attends_in_chunks") ? "chunked_attention" : "sliding_attention")) {
        refuse("its config's layer_types has {}, which is not implemented", type.dump());
    }
    const int64_t window = size("window", layer);
    if (window == 0) {
        refuse("its config's layer_types has {} without a sliding window", type.dump());
    }
    return window;
}

int64_t Architecture::lengthOf(const JoinedAxes& dimension, int64_t layer) const {
    int64_t length = 0;
    for (const AxisProduct& axes : dimension) {
        int64_t product = 1;
        for (const std::string& axis : axes) {
            product = checkedMul(product, size(axis, layer));
        }
        if (product == 0) {
            return 0;
        }
        length = checkedAdd(length, product);
    }
    return length;
}

Shape Architecture::shapeOf(const std::vector<JoinedAxes>& dimensions, int64_t layer) const {
    Shape shape(dimensions.size());
    std::ranges::transform(dimensions, shape.begin(), [&](const JoinedAxes& each) { return lengthOf(each, layer); });
    return shape;
}

bool hasAxis(const JoinedAxes& dimension, std::string_view axis) {
    return std::ranges::any_of(dimension, [&](const AxisProduct& axes) { return std::ranges::count(axes, axis) > 0; });
}

} // namespace ws
