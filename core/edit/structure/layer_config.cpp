#include "edit/structure/layer_config.h"

#include "model/config.h"

namespace ws {
namespace {

int64_t keptBefore(const Renumbering& numbers, int64_t end) {
    return std::count_if(numbers.begin(), numbers.begin() + std::min(end, std::ssize(numbers)),
                         [](const std::optional<int64_t>& number) { return number.has_value(); });
}

std::optional<int64_t> newNumber(const Renumbering& numbers, std::string_view digits) {
    const int64_t old = parseSize(digits).value_or(INT64_MAX);
    return old < std::ssize(numbers) ? numbers[static_cast<size_t>(old)] : std::nullopt;
}

Json keptItems(const Json& list, const Renumbering& numbers) {
    Json kept = Json::array();
    for (size_t layer = 0; layer < numbers.size(); ++layer) {
        if (numbers[layer]) {
            kept.push_back(list[layer]);
        }
    }
    return kept;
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

void renumberSettings(Draft& draft, Json& config, const Renumbering& numbers) {
    for (const auto& item : config.items()) {
        const std::string& key = item.key();
        Json& value = item.value();
        if (!value.is_structured() || value.empty()) {
            continue;
        }
        if (key.ends_with("layer_types")) {
            if (!value.is_array() || value.size() != numbers.size()) {
                failAt(draft.model.container.path, "its config's {} has no entry for each of {}; mend it first.", key,
                       countOf(std::ssize(numbers), "layer"));
            }
            value = keptItems(value, numbers);
        } else if (key == "pruned_heads" && value.is_object()) {
            value = renumberedKeys(value, numbers);
        } else if (contains(key, "layer") || contains(key, "sliding_window")) {
            draft.warnings.push_back(
                fmt::format("The config's {} may count layers, and is left as it is; check that it still fits.", key));
        }
    }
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
    ModuleLists(const Model& model, const LayerLayout& layout, const Renumbering& numbers)
        : path_(model.container.path), list_(fmt::format(".{}.", layout.list)), numbers_(numbers) {}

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
    const Renumbering& numbers_;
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

void renumberConfigs(Draft& draft, const LayerLayout& layout, const Renumbering& numbers) {
    Model& model = draft.model;
    Json config = readConfig(model);
    const int64_t depth = keptBefore(numbers, std::ssize(numbers));
    config[layout.depthKey] = depth;
    // transformers takes this name for every architecture's own.
    if (config.contains("num_hidden_layers")) {
        config["num_hidden_layers"] = depth;
    }
    // The layers from this one on use a sliding window.
    const std::optional<int64_t> firstWindowed = asSize(member(config, "max_window_layers"));
    if (firstWindowed || (layout.fullAttentionLayers > 0 && isTrue(member(config, "use_sliding_window")))) {
        config["max_window_layers"] = keptBefore(numbers, firstWindowed.value_or(layout.fullAttentionLayers));
    }
    renumberSettings(draft, config, numbers);
    if (std::ranges::any_of(model.weights, [](const Weight& weight) { return weight.packing != nullptr; })) {
        renumberQuantization(model, config, ModuleLists(model, layout, numbers));
    }
    writeConfig(model, config);
}

} // namespace ws
