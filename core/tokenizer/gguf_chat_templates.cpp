#include "tokenizer/gguf_chat_templates.h"

#include "formats/gguf/reader.h"
#include "tokenizer/configs.h"

namespace ws {
namespace {

constexpr std::string_view templatesFolder = "additional_chat_templates/";

/// By name. Files of their own replace what the config has, as in transformers.
std::map<std::string, std::string> chatTemplates(const Container& container) {
    std::map<std::string, std::string> templates;
    for (const auto& [name, file] : container.sideFiles) {
        if (name == "chat_template.jinja") {
            templates["default"] = contentsOf(file);
        } else if (name.starts_with(templatesFolder) && name.ends_with(".jinja")) {
            templates[fs::path(name).stem().string()] = contentsOf(file);
        }
    }
    if (!templates.empty()) {
        return templates;
    }
    SortedJson stated = jsonFile(container, "tokenizer_config.json").value("chat_template", SortedJson());
    if (stated.is_null()) {
        stated = jsonFile(container, "chat_template.json").value("chat_template", SortedJson());
    }
    if (stated.is_string()) {
        templates["default"] = stated.get<std::string>();
    } else if (stated.is_array()) {
        for (const SortedJson& named : stated) {
            templates[asText(member(named, "name"))] = asText(member(named, "template"));
        }
    }
    return templates;
}

} // namespace

bool isChatTemplateFile(std::string_view name) {
    return name.starts_with(templatesFolder) || isOneOf(name, {"chat_template.jinja", "chat_template.json"});
}

void setChatTemplates(GgufKeys& keys, const Container& folder) {
    std::vector<std::string> others;
    for (const auto& [name, text] : chatTemplates(folder)) {
        if (name == "default") {
            keys.setText("tokenizer.chat_template", text);
        } else if (!name.empty()) {
            // As llama.cpp's converter spells a name in a key.
            std::string& spelled = others.emplace_back(name);
            std::ranges::replace_if(spelled, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
            keys.setText("tokenizer.chat_template." + spelled, text);
        }
    }
    if (!others.empty()) {
        keys.setArray("tokenizer.chat_templates", others);
    }
}

Json ggufChatTemplates(const Container& container) {
    const std::string key = "tokenizer.chat_template";
    Json templates = Json::array();
    for (const Property& property : container.properties) {
        if (property.key == key || property.key.starts_with(key + ".")) {
            templates.push_back({{"name", property.key == key ? "default" : property.key.substr(key.size() + 1)},
                                 {"template", wholeGgufValue(container, property.key)}});
        }
    }
    if (templates.size() == 1 && templates[0]["name"] == "default") {
        return templates[0]["template"];
    }
    return templates.empty() ? Json() : templates;
}

} // namespace ws
