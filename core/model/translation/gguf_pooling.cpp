#include "model/translation/gguf_pooling.h"

#include "architecture/config_values.h"
#include "formats/gguf/reader.h"
#include "formats/side_files.h"
#include "model/config.h"

namespace ws {
namespace {

struct PoolingMode {
    const char* olderKey;
    const char* name;
    int64_t ggufType = 0; ///< 0 if llama.cpp has no such mode
};

constexpr std::array poolingModeTable{PoolingMode{"pooling_mode_cls_token", "cls", 2},
                                      PoolingMode{"pooling_mode_max_tokens", "max"},
                                      PoolingMode{"pooling_mode_mean_tokens", "mean", 1},
                                      PoolingMode{"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
                                      PoolingMode{"pooling_mode_weightedmean_tokens", "weightedmean"},
                                      PoolingMode{"pooling_mode_lasttoken", "lasttoken", 3}};

/// Of the folder's Pooling module. sentence-transformers takes the mean for a folder without modules.
Json poolingConfigOfFolder(const Model& model) {
    const SideFile* list = sideFile(model.container, stageListFileName);
    if (list == nullptr) {
        return Json::object();
    }
    const Json modules = Json::parse(toStrictJson(contentsOf(*list), list->source, "the file"), nullptr, false);
    if (!modules.is_array() || modules.size() < 2) {
        refuse("its {} lists no pooling", stageListFileName);
    }
    for (size_t index = 0; index < modules.size(); ++index) {
        const std::string type = asText(member(modules[index], "type"));
        const std::string_view kind = type.starts_with("sentence_transformers.") ? lastPart(type) : "";
        // llama.cpp's programs normalize embeddings themselves.
        if (index < 2 ? kind != (index == 0 ? "Transformer" : "Pooling") : !isOneOf(kind, {"Normalize", "Dropout"})) {
            refuse("llama.cpp has no place for its module {}, {}", index, type);
        }
    }
    const std::string file = asText(member(modules[1], "path")) + "/" + configFileName;
    if (sideFile(model.container, file) == nullptr) {
        refuse("it has no {}", file);
    }
    return readConfig(model, file);
}

} // namespace

std::vector<std::string> poolingModesOf(const Json& config) {
    std::vector<std::string> modes;
    for (const Json& mode : config.value("pooling_mode", Json())) {
        modes.push_back(asText(&mode));
        if (std::ranges::count(poolingModeTable, modes.back(), &PoolingMode::name) == 0) {
            refuse("its pooling mode {} is not implemented", mode.dump());
        }
    }
    for (const PoolingMode& mode : poolingModeTable) {
        if (!config.contains("pooling_mode") && isTrue(member(config, mode.olderKey))) {
            modes.emplace_back(mode.name);
        }
    }
    return modes.empty() ? std::vector<std::string>{"mean"} : modes;
}

int64_t ggufPoolingTypeOf(const Model& model) {
    const Json settings = readConfig(model, "config_sentence_transformers.json");
    requireUsual(settings, "model_type", {"SentenceTransformer"});
    requireUsual(settings, "truncate_dim", {});
    const std::string prompt = asText(member(settings, "default_prompt_name"));
    if (!asText(member(settings.value("prompts", Json()), prompt.c_str())).empty()) {
        refuse("llama.cpp would not put the prompt that its default_prompt_name names before a text");
    }
    const std::vector<std::string> modes = poolingModesOf(poolingConfigOfFolder(model));
    const int64_t type = std::ranges::find(poolingModeTable, modes.front(), &PoolingMode::name)->ggufType;
    if (modes.size() > 1 || type == 0) {
        refuse("its pooling_mode is {}, and llama.cpp has only mean, cls and lasttoken", join(modes, " with "));
    }
    return type;
}

Json poolingConfigOfGguf(const Container& container) {
    const std::string key = asText(ggufValue(container, "general.architecture")) + ".pooling_type";
    const int64_t type = asSize(ggufValue(container, key)).value_or(0);
    Json config = Json::object();
    for (const PoolingMode& mode : poolingModeTable) {
        if (type > 0 && mode.ggufType > 0) {
            config[mode.olderKey] = mode.ggufType == type;
        }
    }
    return config;
}

void addSentenceModules(Model& model, int64_t width) {
    Json pooling = poolingConfigOfGguf(model.container);
    if (pooling.empty()) {
        return;
    }
    pooling["word_embedding_dimension"] = width;
    writeConfig(model, pooling, std::string("1_Pooling/") + configFileName);
    Json modules = Json::array();
    for (const char* kind : {"Transformer", "Pooling", "Normalize"}) {
        const size_t index = modules.size();
        modules.push_back({{"idx", index},
                           {"name", std::to_string(index)},
                           {"path", index == 0 ? "" : fmt::format("{}_{}", index, kind)},
                           {"type", fmt::format("sentence_transformers.models.{}", kind)}});
    }
    writeConfig(model, modules, stageListFileName);
}

} // namespace ws
