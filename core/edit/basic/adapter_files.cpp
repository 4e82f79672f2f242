#include "edit/basic/adapter_files.h"

#include "formats/local_paths.h"
#include "formats/model_files.h"
#include "model/config.h"
#include "tokenizer/configs.h"
#include "tokenizer/tokenizer_file.h"

namespace ws {
namespace {

bool isChatTemplateFile(const std::string& name) {
    return name.starts_with("chat_template.") || name.starts_with(chatTemplatesFolderName);
}

/// Empty unless it is an added token, as one that ends a chat's turn is.
std::optional<int64_t> idOfAddedToken(const Container& container, const TokenizerConfigs& configs,
                                      const std::string& piece) {
    for (const auto& [id, token] : numberedTokens(configs)) {
        if (token.piece == piece && id >= 0) {
            return id;
        }
    }
    for (const SortedJson& token : jsonFile(container, "tokenizer.json").value("added_tokens", SortedJson())) {
        if (asText(member(token, "content")) == piece) {
            return asSize(member(token, "id"));
        }
    }
    return std::nullopt;
}

/// `generate` stops at the ids in the configs, and does not ask the tokenizer.
void addEndToken(Model& model, int64_t id) {
    const std::string file =
        model.container.sideFiles.contains(generationConfigFileName) ? generationConfigFileName : configFileName;
    Json config = readConfig(model, file);
    Json& ends = textConfig(config)["eos_token_id"];
    Json ids = ends.is_array() ? ends : ends.is_null() ? Json::array() : Json::array({ends});
    if (std::ranges::count(ids, Json(id)) == 0) {
        ids.insert(ids.begin(), id);
        ends = std::move(ids);
        writeConfig(model, config, file);
    }
}

} // namespace

bool takeAdapterFiles(Draft& draft, const Container& adapter) {
    Container brought;
    brought.sideFiles = ownSideFiles(adapter);
    std::erase_if(brought.sideFiles, [](const auto& file) {
        return isDocumentName(file.first) || isOneOf(file.first, {adapterConfigFileName, configFileName}) ||
               std::ranges::count(quantizationFileNames, file.first) > 0;
    });
    if (brought.sideFiles.empty() || !draft.model.hasConfig()) {
        return false;
    }
    removeLocalPaths(brought);
    const TokenizerConfigs configs = readTokenizerConfigs(brought);
    const bool hasVocabulary = findTokenizerFile(brought).has_value();
    const bool hasTemplate = configs.config.contains("chat_template") ||
                             std::ranges::any_of(brought.sideFiles, isChatTemplateFile, &SideFiles::value_type::first);
    Container& container = draft.model.container;
    const std::string formerEnd = pieceWithRole(readTokenizerConfigs(container), "eos");
    // A file of the base's tokenizer that stayed would be loaded with the adapter's.
    std::erase_if(container.sideFiles, [&](const auto& file) {
        return isChatTemplateFile(file.first) ? hasTemplate : hasVocabulary && isTokenizerFileName(file.first);
    });
    std::vector<std::string> names;
    for (const auto& [name, file] : brought.sideFiles) {
        container.sideFiles[name] = file;
        names.push_back(name);
    }
    draft.notes.push_back(fmt::format("The merged model takes the adapter's {}.", join(names, ", ")));
    if (const std::string end = pieceWithRole(configs, "eos"); !end.empty() && end != formerEnd) {
        if (const std::optional<int64_t> id = idOfAddedToken(container, configs, end)) {
            addEndToken(draft.model, *id);
        }
    }
    return hasVocabulary;
}

} // namespace ws
