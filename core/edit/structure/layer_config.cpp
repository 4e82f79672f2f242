#include "edit/structure/layer_config.h"

#include "architecture/formula.h"
#include "architecture/inferred_parts.h"
#include "model/config.h"

namespace ws {
namespace {

std::optional<int64_t> newNumber(const Renumbering& numbers, std::string_view digits) {
    const int64_t old = parseSize(digits).value_or(INT64_MAX);
    return old < std::ssize(numbers) ? numbers[static_cast<size_t>(old)] : std::nullopt;
}

Json renumberedKeys(const Json& object, const Renumbering& numbers) {
    Json kept = Json::object();
    for (const auto& [layer, value] : object.items()) {
        if (const std::optional<int64_t> number = newNumber(numbers, layer)) {
            kept[std::to_string(*number)] = value;
        }
    }
    return kept;
}

/// A key's value for the layers that stay, by its rule in the description.
Json valueByRule(const Architecture& old, const std::string& key, const Json& rule, const Renumbering& numbers) {
    const std::string kind = asText(&rule.front());
    const std::string formula = asText(&rule.back());
    if (kind == "keys") {
        return old.setting(key).is_object() ? renumberedKeys(old.setting(key), numbers) : Json();
    }
    Json values = Json::array();
    Json indices = Json::array();
    for (const int64_t layer : keptLayers(numbers)) {
        const Json value = old.value(formula, layer);
        if (isTruthy(value)) {
            indices.push_back(values.size());
        }
        values.push_back(value.is_boolean() ? Json(wholeNumberOf(value, key)) : value);
    }
    return kind == "list"      ? values
           : kind == "indices" ? indices
           : kind == "count"   ? Json(indices.size())
                               : values.front();
}

/// All that decides what a layer holds and computes.
Json layerSettings(const Architecture& architecture, int64_t layer) {
    Json settings = Json::object();
    for (const auto& [name, formula] : architecture.family().fact("/axes").items()) {
        settings[name] = name == "layers" ? Json() : architecture.value(name, layer);
    }
    for (const char* name : {"layer_type", "rotates", "is_sparse", "shares_cache"}) {
        const Json value = architecture.value(name, layer);
        settings[name] = value.is_string() ? value : Json(isTruthy(value));
    }
    return settings;
}

/// The old number of the first layer that the new config describes otherwise.
std::optional<int64_t> firstChangedLayer(const Architecture& old, const Architecture& renumbered,
                                         const std::vector<int64_t>& kept) {
    for (size_t layer = 0; layer < kept.size(); ++layer) {
        if (layerSettings(old, kept[layer]) != layerSettings(renumbered, static_cast<int64_t>(layer))) {
            return kept[layer];
        }
    }
    return std::nullopt;
}

/// Lists that the description does not read still go with their layers, for the runtimes that do.
Json withOtherListsRenumbered(Json config, const Family& family, const Renumbering& numbers) {
    for (const auto& item : config.items()) {
        const std::string& key = item.key();
        Json& value = item.value();
        if (!value.is_structured() || value.empty()) {
            continue;
        }
        const bool listsTypes = key.ends_with("layer_types");
        if (listsTypes && (!value.is_array() || value.size() != numbers.size())) {
            refuse("its config's {} has no entry for each of {}", key, countOf(std::ssize(numbers), "layer"));
        }
        if (listsTypes) {
            Json kept = Json::array();
            for (const int64_t layer : keptLayers(numbers)) {
                kept.push_back(value[static_cast<size_t>(layer)]);
            }
            value = std::move(kept);
        } else if (key == "pruned_heads" && value.is_object()) {
            value = renumberedKeys(value, numbers);
        } else if ((contains(key, "layer") || contains(key, "sliding_window")) &&
                   !family.fact("/per_layer").contains(key)) {
            refuse("its config's {} may count layers, and is not known to its family", key);
        }
    }
    return config;
}

/// Rewrites the keys that the config states, and adds the others only if a layer would change without them.
Architecture withKeptLayers(const Architecture& old, const Renumbering& numbers) {
    const std::vector<int64_t> kept = keptLayers(numbers);
    Architecture renumbered = old.withConfig(withOtherListsRenumbered(old.config(), old.family(), numbers))
                                  .with(old.keyOf("layers"), kept.size());
    std::optional<int64_t> changed;
    for (const bool addsKeys : {false, true}) {
        for (const auto& [key, rule] : old.family().fact("/per_layer").items()) {
            const Json value = valueByRule(old, key, rule, numbers);
            if (!value.is_null() && (addsKeys || !old.config().value(key, Json()).is_null())) {
                renumbered = renumbered.with(key, value);
            }
        }
        changed = firstChangedLayer(old, renumbered, kept);
        if (!changed) {
            return renumbered;
        }
    }
    refuse("no config of its family gives layer {} the same settings in its new place", changed.value_or(0));
}

/// "layers.3" and "layers\.[0-3]" have one, and "fc1" and "group_0" have none.
bool holdsNumber(std::string_view text) {
    bool inWord = false;
    for (const char letter : text) {
        const auto code = static_cast<unsigned char>(letter);
        if (std::isdigit(code) != 0 && !inWord) {
            return true;
        }
        inWord = std::isalnum(code) != 0 || letter == '_';
    }
    return false;
}

/// Quantization settings list the modules that they skip or target, by name or by pattern.
class ModuleLists {
public:
    ModuleLists(const Model& model, const LayerStack& stack, Renumbering numbers)
        : path_(model.container.path), list_(fmt::format(".{}.", lastPart(moduleOf(stack.prefix)))),
          numbers_(std::move(numbers)) {
        const int64_t depth = std::ssize(keptLayers(numbers_));
        for (int64_t draft = 0; draft < std::ssize(stack.drafts); ++draft) {
            numbers_.emplace_back(depth + draft);
        }
    }

    void renumber(Json& settings) const {
        if (settings.is_object()) {
            for (const auto& item : settings.items()) {
                requireNoNumber(item.key());
                // GPTQ keeps its calibration texts and its tools' versions here too.
                if (!isOneOf(item.key(), {"dataset", "meta"})) {
                    renumber(item.value());
                }
            }
        } else if (settings.is_array()) {
            Json kept = Json::array();
            for (Json& item : settings) {
                renumber(item);
                if (!item.is_string()) {
                    kept.push_back(item);
                } else if (const std::optional<std::string> name = renumbered(asText(&item))) {
                    kept.push_back(*name);
                }
            }
            settings = std::move(kept);
        }
    }

private:
    void requireNoNumber(const std::string& entry) const {
        if (holdsNumber(entry)) {
            failAt(path_,
                   "its quantization settings choose layers by '{}', which cannot be renumbered; decode the "
                   "model first, by casting it.",
                   entry);
        }
    }

    /// Empty for a module of a dropped layer.
    std::optional<std::string> renumbered(const std::string& entry) const {
        if (inferComponent(entry) != Component::Main) {
            return entry;
        }
        const size_t at = ("." + entry).find(list_);
        const size_t first = at == std::string::npos ? entry.size() : at + list_.size() - 1;
        const size_t end = std::min(entry.find('.', first), entry.size());
        const std::string digits = entry.substr(first, end - first);
        const bool isPattern = entry.starts_with("re:") || entry.find_first_of("*?|[(\\") != std::string::npos;
        if (isPattern || !parseSize(digits)) {
            requireNoNumber(entry);
            return entry;
        }
        const std::optional<int64_t> number = newNumber(numbers_, digits);
        return number ? std::optional(fmt::format("{}{}{}", entry.substr(0, first), *number, entry.substr(end)))
                      : std::nullopt;
    }

    const fs::path& path_;
    std::string list_;
    Renumbering numbers_;
};

void renumberQuantization(Model& model, Json& config, const ModuleLists& lists) {
    for (const char* key : {"quantization_config", "compression_config"}) {
        if (config.contains(key)) {
            lists.renumber(config[key]);
        }
    }
    for (const char* file : quantizationFileNames) {
        if (model.container.sideFiles.contains(file)) {
            Json settings = readConfig(model, file);
            lists.renumber(settings);
            writeConfig(model, settings, file);
        }
    }
}

} // namespace

std::vector<int64_t> keptLayers(const Renumbering& numbers) {
    std::vector<int64_t> kept;
    for (size_t layer = 0; layer < numbers.size(); ++layer) {
        if (numbers[layer]) {
            kept.push_back(static_cast<int64_t>(layer));
        }
    }
    return kept;
}

void renumberConfigs(Draft& draft, const Architecture& architecture, const LayerStack& stack,
                     const Renumbering& numbers) {
    Model& model = draft.model;
    Json config = withKeptLayers(architecture, numbers).wholeConfig(readConfig(model));
    if (std::ranges::any_of(model.weights, [](const Weight& weight) { return weight.packing != nullptr; })) {
        renumberQuantization(model, config, ModuleLists(model, stack, numbers));
    }
    writeConfig(model, config);
}

} // namespace ws
