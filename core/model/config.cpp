#include "model/config.h"
#include "formats/side_files.h"

namespace ws {
namespace {

/// Each part of a model has its own, under a key that transformers renamed in version 4.56.
void replaceTypes(Json& config, DType dtype) {
    for (const auto& item : config.items()) {
        if (isOneOf(item.key(), {"dtype", "torch_dtype"})) {
            item.value() = elementType(dtype).name;
        } else if (item.value().is_object() && item.key() != "quantization_config" && item.key().ends_with("_config")) {
            replaceTypes(item.value(), dtype);
        }
    }
}

} // namespace

void setTypeInConfig(Model& model, DType dtype) {
    Json config = readConfig(model);
    replaceTypes(config, dtype);
    writeConfig(model, config);
}

Json readConfig(const Model& model, const std::string& file) {
    const SideFile* side = sideFile(model.container, file);
    return side != nullptr ? parseJsonObject<Json>(contentsOf(*side), side->source) : Json::object();
}

void writeConfig(Model& model, const Json& config, const std::string& file) {
    model.container.sideFiles[file].text = jsonText(config);
}

std::optional<bool> configTiesHead(const Model& model) {
    const Json config = readConfig(model);
    if (const Json* ties = member(config, "tie_word_embeddings"); ties != nullptr && ties->is_boolean()) {
        return ties->get<bool>();
    }
    return model.family != nullptr ? std::optional(model.family->tiesHeadByDefault) : std::nullopt;
}

std::optional<int64_t> distinctiveVocabularySize(const Json& config) {
    const Json& text = textConfig(config);
    const std::optional<int64_t> tokens = asSize(member(text, "vocab_size"));
    for (const auto& [key, value] : text.items()) {
        if (key.find("vocab") == std::string::npos && !key.ends_with("_id") && asSize(&value) == tokens) {
            return std::nullopt;
        }
    }
    return tokens;
}

std::string modelClass(const Json& config) {
    const Json* classes = member(config, "architectures");
    return classes != nullptr && classes->is_array() && !classes->empty() ? asText(&classes->front()) : "";
}

bool isCausalLanguageModel(const Json& config) {
    const std::string name = modelClass(config);
    return name.ends_with("ForCausalLM") || name.ends_with("LMHeadModel");
}

} // namespace ws
