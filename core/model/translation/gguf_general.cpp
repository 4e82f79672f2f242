#include "model/translation/gguf_general.h"

#include "base/text.h"
#include "formats/folder_names.h"
#include "formats/gguf/reader.h"
#include "formats/gguf/writer.h"
#include "model/translation/model_card.h"
#include "tokenizer/configs.h"

#include <cmath>

namespace ws {
namespace {

struct SamplingSetting {
    const char* gguf; ///< After "general.sampling."
    const char* config;
    bool isInteger = false;
    bool isKnownToTransformers = false;
};

/// Those that llama.cpp's converter takes from generation_config.json.
constexpr std::array samplingSettings{SamplingSetting{"temp", "temperature", false, true},
                                      SamplingSetting{"top_k", "top_k", true, true},
                                      SamplingSetting{"top_p", "top_p", false, true},
                                      SamplingSetting{"min_p", "min_p", false, true},
                                      SamplingSetting{"xtc_probability", "xtc_probability"},
                                      SamplingSetting{"xtc_threshold", "xtc_threshold"},
                                      SamplingSetting{"penalty_last_n", "penalty_last_n", true},
                                      SamplingSetting{"penalty_repeat", "penalty_repeat"},
                                      SamplingSetting{"mirostat", "mirostat", true},
                                      SamplingSetting{"mirostat_tau", "mirostat_tau"},
                                      SamplingSetting{"mirostat_eta", "mirostat_eta"}};

std::string samplingKey(const SamplingSetting& setting) {
    return fmt::format("general.sampling.{}", setting.gguf);
}

/// "Qwen3 0.6b Base" for "qwen3-0.6b-base", as llama.cpp's converter writes a name. Only words without capitals change,
/// and no sizes or versions.
std::string titleOf(std::string id) {
    std::ranges::replace(id, '-', ' ');
    std::vector<std::string> words = split(id, ' ');
    std::erase(words, "");
    for (std::string& word : words) {
        const bool isVersion = word.starts_with('v') && word.find_first_not_of("0123456789.", 1) == std::string::npos;
        if (word != lowerCase(word) || (isVersion && word.size() > 1) || contains("0123456789", word.substr(0, 1))) {
            continue;
        }
        bool followsLetter = false;
        for (char& letter : word) {
            const auto byte = static_cast<unsigned char>(letter);
            letter = followsLetter ? letter : static_cast<char>(std::toupper(byte));
            followsLetter = std::isalpha(byte) != 0 || byte >= 0x80;
        }
    }
    return join(words, " ");
}

fs::path folderOf(const Container& container) {
    std::error_code unreadable;
    const fs::path path = fs::absolute(container.path, unreadable).lexically_normal();
    return container.isFolder && path.has_filename() ? path : path.parent_path();
}

std::string firstText(const Json& card, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
        if (std::string text = asText(member(card, key)); !text.empty()) {
            return text;
        }
    }
    return {};
}

/// A card gives one text or a list under each key.
std::vector<std::string> allTexts(const Json& card, std::initializer_list<const char*> keys) {
    std::vector<std::string> texts;
    for (const char* key : keys) {
        for (const Json& text : card.value(key, Json())) {
            texts.push_back(asText(&text));
        }
    }
    return texts;
}

/// The card's name, or else the hub's name in the config, or else the folder's. Never more than a path's last part.
std::string modelNameOf(const Container& container, const Json& card) {
    if (std::string name = firstText(card, {"name", "model_name"}); !name.empty()) {
        return name.starts_with('/') ? fs::path(name).filename().string() : name;
    }
    const std::string loaded = asText(member(jsonFile(container, configFileName), "_name_or_path"));
    if (const std::string name = loaded.substr(loaded.find('/') + 1);
        !contains(name, "/") && name.find_first_not_of('.') != std::string::npos) {
        return titleOf(name);
    }
    const fs::path folder = folderOf(container);
    // The Hugging Face cache has models--ORG--NAME/snapshots/COMMIT.
    const std::string cached = folder.parent_path().parent_path().filename().string();
    const bool isCached = folder.parent_path().filename() == "snapshots" && cached.starts_with("models--");
    return titleOf(isCached ? cached.substr(cached.rfind("--") + 2) : folder.filename().string());
}

/// llama.cpp lets special tokens take the spaces beside them, or fails to load, by what a name contains.
std::string withTokenizerHints(std::string name, bool stripsAsPhi3) {
    for (const std::string_view hint : {"phi3", "phi-3"}) {
        for (size_t at = 0; (at = lowerCase(name).find(hint)) != std::string::npos;) {
            name.replace(at + 3, hint.size() - 4, " ");
        }
    }
    if (contains(lowerCase(name), "modern-bert")) {
        std::ranges::replace(name, '-', ' ');
    }
    if (!stripsAsPhi3) {
        return name;
    }
    const size_t at = lowerCase(name).find("phi 3");
    return at != std::string::npos ? name.replace(at + 3, 1, "-") : name + " (Phi-3)";
}

/// The base models or the data sets, by their hub names or addresses. Paths of the trainer's machine are left out.
void setSources(GgufKeys& keys, std::string_view kind, const std::vector<std::string>& sources) {
    constexpr std::string_view hub = "https://huggingface.co/";
    int64_t count = 0;
    for (const std::string& source : sources) {
        const std::string id = source.substr(source.starts_with(hub) ? hub.size() : 0);
        const std::vector<std::string> parts = split(id, '/');
        const bool isAddress = source.starts_with("https://") || source.starts_with("http://");
        const bool isId = !id.empty() && parts.size() <= 2 && !contains("./~", id.substr(0, 1)) && !contains(id, "\\");
        const std::string prefix = fmt::format("general.{}.{}.", kind, count);
        if (isId) {
            keys.setText(prefix + "name", titleOf(parts.back()));
        }
        if (isId && parts.size() == 2) {
            keys.setText(prefix + "organization", titleOf(parts.front()));
        }
        if (isAddress || (isId && parts.size() == 2)) {
            keys.setText(prefix + "repo_url", isAddress ? source : std::string(hub) + id);
        }
        count += isId || isAddress ? 1 : 0;
    }
    if (count > 0) {
        keys.setSize(fmt::format("general.{}.count", kind), count);
    }
}

void setCardKeys(GgufKeys& keys, const Json& card) {
    for (const auto& [key, text] :
         {std::pair{"general.author", firstText(card, {"author", "model_author", "model_creator"})},
          {"general.description", firstText(card, {"description", "model_description"})},
          {"general.license", join(allTexts(card, {"license"}), ",")},
          {"general.license.name", firstText(card, {"license_name"})},
          {"general.license.link", firstText(card, {"license_link"})}}) {
        if (!text.empty()) {
            keys.setText(key, text);
        }
    }
    setSources(keys, "base_model", allTexts(card, {"base_model", "base_models"}));
    setSources(keys, "dataset", allTexts(card, {"datasets", "dataset"}));
    for (const auto& [key, texts] : {std::pair{"general.tags", allTexts(card, {"tags", "pipeline_tag"})},
                                     {"general.languages", allTexts(card, {"languages", "language"})}}) {
        if (!texts.empty()) {
            keys.setArray(key, texts);
        }
    }
}

} // namespace

void setGeneralKeys(Container& container, const Json& generationConfig, bool stripsAsPhi3) {
    // A lone file may lie beside the card of anything.
    const bool hasFolder = container.isFolder || container.sideFiles.contains(configFileName);
    const Json card = hasFolder ? readModelCard(folderOf(container)) : Json::object();
    GgufKeys keys(container.properties);
    keys.setText("general.name", withTokenizerHints(asUtf8(modelNameOf(container, card)), stripsAsPhi3));
    setCardKeys(keys, card);
    if (const std::string sequence = asText(member(generationConfig, "sequence")); !sequence.empty()) {
        keys.setText("general.sampling.sequence", sequence);
    }
    for (const SamplingSetting& setting : samplingSettings) {
        const std::optional<double> value = asNumber(member(generationConfig, setting.config));
        if (value && !setting.isInteger) {
            keys.setFloat(samplingKey(setting), *value);
        } else if (value && std::abs(*value) <= INT32_MAX) {
            keys.setInteger(samplingKey(setting), static_cast<int32_t>(*value));
        }
    }
}

Json samplingConfigOf(const Container& gguf) {
    Json config = Json::object();
    for (const SamplingSetting& setting : samplingSettings) {
        const Json* value = ggufValue(gguf, samplingKey(setting));
        // llama.cpp turns a sampler off with a value that transformers would refuse.
        if (const double number = asNumber(value).value_or(0); setting.isKnownToTransformers && number > 0) {
            config[setting.config] = *value;
        }
    }
    if (asNumber(ggufValue(gguf, "general.sampling.temp")).value_or(1) <= 0) {
        return Json::object(); // Greedy, which is transformers' default
    }
    if (!config.empty()) {
        config["do_sample"] = true;
    }
    return config;
}

std::vector<std::string> descriptiveKeysOf(const Container& gguf) {
    std::vector<std::string> keys;
    for (const Property& property : gguf.properties) {
        const bool isCarriedOver = std::ranges::any_of(samplingSettings, [&](const SamplingSetting& setting) {
            return setting.isKnownToTransformers && property.key == samplingKey(setting);
        });
        const bool describesFile =
            isOneOf(property.key, {"general.architecture", "general.type", "general.name", "general.size_label",
                                   "general.alignment", "general.file_type", "general.quantization_version"});
        if (property.key.starts_with("general.") && !isCarriedOver && !describesFile) {
            keys.push_back(property.key);
        }
    }
    return keys;
}

} // namespace ws
