#include "model/translation/folder_tokenizer.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/gguf/reader.h"
#include "model/config.h"
#include "model/translation/gguf_general.h"
#include "tokenizer/gguf_chat_templates.h"
#include "tokenizer/transformers_tokenizer.h"

namespace ws {
namespace {

/// What the source or a recipe has set in the file stays.
void writeDefaults(Model& model, Json defaults, const std::string& file) {
    defaults.update(readConfig(model, file));
    writeConfig(model, defaults, file);
}

} // namespace

std::vector<std::string> addFolderTokenizer(Job& job, Model& model, const Container& source) {
    std::shared_ptr<const TransformersTokenizer> tokenizer;
    try {
        tokenizer = transformersTokenizerOf(job, source);
        const std::string forced = asText(&familyOf(model.modelType).fact("/tokenizer/forced_splitting"));
        if (tokenizer && !forced.empty() && tokenizer->splitting != forced) {
            failAt(source.path, "transformers splits the text of every {} model in one way, and this GGUF in another.",
                   model.modelType);
        }
    } catch (const Error& error) {
        if (ggufValue(source, "tokenizer.ggml.tokens") == nullptr) {
            return {fmt::format("The tokenizer is copied, and not translated for transformers. {}", error.what())};
        }
        fail("{} A folder would have no tokenizer; export a .safetensors file for the weights alone.", error.what());
    }
    Json generation = samplingConfigOf(source);
    if (tokenizer) {
        model.container.sideFiles["tokenizer.json"] = {source.path, tokenizer->tokenizerJson};
        Json config = tokenizer->config;
        if (Json templates = ggufChatTemplates(source); !templates.is_null()) {
            config["chat_template"] = std::move(templates);
        }
        writeDefaults(model, std::move(config), "tokenizer_config.json");
        if (const Json first = readConfig(model).value("bos_token_id", Json()); !first.is_null()) {
            generation["bos_token_id"] = first;
        }
        if (!tokenizer->endTokens.empty()) {
            generation["eos_token_id"] = tokenizer->endTokens;
        }
    }
    if (!generation.empty()) {
        writeDefaults(model, std::move(generation), generationConfigFileName);
    }
    if (const std::vector<std::string> keys = descriptiveKeysOf(source); !keys.empty()) {
        return {fmt::format("A folder has no place for the GGUF's {}, which are left out.", listSome(keys))};
    }
    return {};
}

} // namespace ws
