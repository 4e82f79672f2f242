#include "model/translation/gguf_general.h"

#include "base/text.h"
#include "formats/gguf/reader.h"
#include "formats/gguf/writer.h"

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

/// The folder's name in words, as llama.cpp's converter gives it.
std::string modelNameOf(const Container& container) {
    std::error_code unreadable;
    fs::path folder = fs::absolute(container.path, unreadable).lexically_normal();
    folder = container.isFolder && folder.has_filename() ? folder : folder.parent_path();
    std::string name = folder.filename().string();
    // The Hugging Face cache has models--ORG--NAME/snapshots/COMMIT.
    const std::string cached = folder.parent_path().parent_path().filename().string();
    if (folder.parent_path().filename() == "snapshots" && cached.starts_with("models--")) {
        name = cached.substr(cached.rfind("--") + 2);
    }
    std::ranges::replace(name, '-', ' ');
    // llama.cpp tokenizes differently, or fails to load, if a name has these letters side by side.
    for (size_t at = 0; (at = lowerCase(name).find("phi3")) != std::string::npos;) {
        name.insert(at + 3, " ");
    }
    return asUtf8(name);
}

} // namespace

void setGeneralKeys(Container& container, const Json& generationConfig) {
    GgufKeys keys(container.properties);
    keys.setText("general.name", modelNameOf(container));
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
