#include "formats/gguf/reader.h"
#include "model/translation/gguf_family.h"
#include "model/translation/gguf_keys.h"
#include "model/translation/source_config.h"
#include "model/translation/tensor_table.h"

namespace ws {
namespace {

/// No list of layers or of rotated pairs is longer.
constexpr int64_t longestList = 4096;

std::vector<float> ropeTableIn(Job& job, const Weight& weight) {
    const Tensor& stored = *weight.values;
    if (stored.elements() > longestList || stored.elements() == 0 || !stored.whyUnreadable().empty()) {
        refuse("its {} does not fit its heads", weight.name);
    }
    std::vector<double> values(static_cast<size_t>(stored.elements()));
    readDoubles(stored.prepare(job), stored.dtype(), {0, stored.elements()}, values.data());
    std::vector<float> table(values.size());
    std::ranges::transform(values, table.begin(), [](double value) {
        return value > 0 && value <= std::numeric_limits<float>::max() ? static_cast<float>(value) : 0;
    });
    return table;
}

GgufSettings settingsIn(Job& job, const Model& model, const std::string& prefix) {
    GgufSettings settings;
    for (const Property& property : model.container.properties) {
        if (property.key.starts_with(prefix)) {
            const bool readsMore = property.whole && property.length <= longestList;
            settings.keys.emplace(property.key.substr(prefix.size()), readsMore ? property.whole() : property.value);
        }
    }
    for (const Weight& weight : model.weights) {
        if (isRotaryTable(weight)) {
            settings.ropeTables.emplace(weight.name, ropeTableIn(job, weight));
        } else if (!weight.values->shape().empty()) {
            settings.rows.emplace(weight.name, weight.values->shape().front());
        }
    }
    return settings;
}

} // namespace

Architecture describeGguf(Job& job, const Model& model) {
    const std::string name = asText(ggufValue(model.container, "general.architecture"));
    const Family& family = ggufFamilyOf(model.container);
    if (!isTrue(&family.fact("/gguf/translated"))) {
        refuse("its architecture is '{}', and only {} are translated", name, familiesWith("/gguf/translated"));
    }
    if (model.find("token_embd.weight") == nullptr) {
        refuse("it has no token_embd.weight");
    }
    const Architecture architecture = architectureFromGguf(family, settingsIn(job, model, name + "."));
    Json config = architecture.config();
    // The classes' own defaults may lie outside this vocabulary.
    for (const auto& [key, own] : {std::pair{"bos_token_id", "bos_token_id"},
                                   {"eos_token_id", "eos_token_id"},
                                   {"pad_token_id", "padding_token_id"}}) {
        const auto id = asSize(ggufValue(model.container, fmt::format("tokenizer.ggml.{}", own)));
        config[key] = id && *id < architecture.size("vocabulary") ? Json(*id) : Json();
    }
    const std::string other = asText(&family.fact("/gguf/folder_family"));
    return Architecture::withDefaults(other.empty() ? family : familyOf(other)).withConfig(std::move(config));
}

} // namespace ws
