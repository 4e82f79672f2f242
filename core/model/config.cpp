#include "model/config.h"

namespace ws {

Json readConfig(const Model& model, const std::string& file) {
    const auto found = model.container.sideFiles.find(file);
    if (found == model.container.sideFiles.end()) {
        return Json::object();
    }
    const SideFile& side = found->second;
    return parseJsonObject<Json>(side.text ? *side.text : readTextFile(side.source), side.source);
}

void writeConfig(Model& model, const Json& config, const std::string& file) {
    model.container.sideFiles[file].text = jsonText(config);
}

bool configTiesHead(const Model& model) {
    const Json config = readConfig(model);
    if (const Json* ties = member(config, "tie_word_embeddings"); ties != nullptr && ties->is_boolean()) {
        return ties->get<bool>();
    }
    return model.hasConfig() && model.architecture != nullptr && model.architecture->tiesHeadByDefault;
}

bool isCausalLanguageModel(const Json& config) {
    const Json* classes = member(config, "architectures");
    const std::string name =
        classes != nullptr && classes->is_array() && !classes->empty() ? asText(&classes->front()) : "";
    return name.ends_with("ForCausalLM") || name.ends_with("LMHeadModel");
}

} // namespace ws
