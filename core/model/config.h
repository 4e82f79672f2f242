#pragma once

#include "base/json.h"
#include "formats/folder_names.h"
#include "model/model.h"

namespace ws {

/// The safetensors metadata key of a model that was narrowed where its config cannot say so.
inline constexpr const char* ownShapesMetadataKey = "weightscope.own_shapes";

/// A JSON side file as the model has it now. An absent one is an empty object.
Json readConfig(const Model& model, const std::string& file = configFileName);
void writeConfig(Model& model, const Json& config, const std::string& file = configFileName);

/// The type that transformers loads the model in.
void setTypeInConfig(Model& model, DType dtype);

/// The part of a config that describes the language model, which multimodal models nest.
template <typename Document>
Document& textConfig(Document& config) {
    const bool nested =
        !config.contains("vocab_size") && config.contains("text_config") && config["text_config"].is_object();
    return nested ? config["text_config"] : config; // NOLINT(bugprone-return-const-ref-from-parameter)
}

/// Whether loading the model will make its head share the token embedding. Empty if nothing says.
std::optional<bool> configTiesHead(const Model& model);

/// The vocabulary's size, unless another size in the config equals it: then a shape would prove nothing.
std::optional<int64_t> distinctiveVocabularySize(const Json& config);

/// The class that saved the model, such as "GPT2LMHeadModel". Empty if the config names none.
std::string modelClass(const Json& config);

/// Whether the config's class is a decoder with a language head and no other.
bool isCausalLanguageModel(const Json& config);

} // namespace ws
