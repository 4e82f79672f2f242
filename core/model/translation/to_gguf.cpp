#include "model/translation/to_gguf.h"

#include "architecture/config_values.h"
#include "formats/gguf/writer.h"
#include "model/config.h"
#include "model/translation/gguf_general.h"
#include "model/translation/gguf_keys.h"
#include "model/translation/gguf_pooling.h"
#include "model/translation/llama_fit.h"
#include "model/translation/weight_rewriting.h"
#include "tensor/numbers.h"
#include "tokenizer/gguf_tokenizer.h"

namespace ws {
namespace {

/// A GGUF of an encoder gives embeddings, which the heads that it was pretrained with play no part in.
void requireEmbeddingModel(const Json& config, const Architecture& architecture) {
    const std::string name = modelClass(config);
    const std::string& own = architecture.family().className;
    if (!name.empty() && name != own && !name.ends_with("ForMaskedLM") && !name.ends_with("ForPreTraining")) {
        refuse("it is a {}, and not a {}", name, own);
    }
    requireUsual(config, architecture.family().fact("/encoder/requires"));
}

/// Of the language model, with the vocabulary that its embedding has.
Architecture translatedArchitecture(const Model& model, const Json& config) {
    const std::optional<Architecture> architecture = Architecture::of(config);
    if (!architecture || !isTrue(&architecture->family().fact("/gguf/translated"))) {
        refuse("its architecture is '{}', and only {} are translated",
               architecture ? architecture->family().modelType : asText(member(config, "model_type")),
               familiesWith("/gguf/translated"));
    }
    if (isTrue(&architecture->family().fact("/gguf/pools"))) {
        requireEmbeddingModel(config, *architecture);
    } else {
        requireLanguageModelClass(config);
        requireUsual(architecture->config(), "is_causal", {true});
    }
    requireAsDescribed(config, *architecture);
    for (const Weight& weight : model.weights) {
        if (!weight.isDropped && weight.part.is(Block::Embedding, Slot::Tokens) && weight.part.isKnown &&
            weight.values->shape().size() == 2) {
            return architecture->with(architecture->keyOf("vocabulary"), weight.values->shape().front());
        }
    }
    return *architecture;
}

/// Most of llama.cpp's architectures take the embedding where there is no head. Some always do, and some never.
void placeHead(Model& model, const Architecture& architecture, FoundTensors& found) {
    const bool isTied =
        configTiesHead(model).value_or(false) || isTrue(member(architecture.config(), "tie_word_embeddings"));
    const Json& rule = architecture.family().fact("/gguf/head");
    if (isTied && found.holders.contains(headPlace) && !found.holders.contains(embeddingPlace)) {
        // safetensors' own `save_model` keeps a tie under the name that sorts first, which is the head's.
        Weight& head = model.weights[found.positionOf(headPlace)];
        head.name = formsOf(architecture, Naming::Transformers, {embeddingPlace}).front().name;
        head.role = Role::Embedding;
        head.part = {Block::Embedding, Slot::Tokens, Component::Main, true};
        found = findTensors(model, architecture, Naming::Transformers);
    }
    requirePlaces(found, isTied ? std::set{embeddingPlace} : std::set{embeddingPlace, headPlace}, architecture,
                  Naming::Transformers);
    if (!found.holders.contains(headPlace)) {
        if (rule == "own") {
            found.holders[headPlace] = found.holders.at(embeddingPlace);
        }
        return;
    }
    const Weight& head = model.weights[found.positionOf(headPlace)];
    const Weight& embedding = model.weights[found.positionOf(embeddingPlace)];
    // A separate copy is written where it can be, since it might differ.
    if (rule != "own" && head.tiedTo == embedding.id &&
        (rule == "tied" || head.values->key() == embedding.values->key())) {
        found.unused.push_back(found.positionOf(headPlace));
        found.holders.erase(headPlace);
    } else if (rule == "tied") {
        refuse("it has a head of its own, and llama.cpp's {} computes as if tie_word_embeddings were true",
               llamaNameOf(architecture.family()));
    }
}

/// The config with the token ids that only its language model's part has, and with the end tokens of all configs, of
/// which each may give one id or a list.
Json withAllTokenIds(Json config, const Json& generation) {
    const Json text = config.value("text_config", Json()).is_object() ? config["text_config"] : Json::object();
    for (const auto& [key, id] : text.items()) {
        if (key.ends_with("_token_id") && config.value(key, Json()).is_null()) {
            config[key] = id;
        }
    }
    Json ends = Json::array();
    for (const Json& stated : {config.value("eos_token_id", Json()), generation.value("eos_token_id", Json())}) {
        for (const Json& id : stated) {
            if (std::find(ends.begin(), ends.end(), id) == ends.end()) {
                ends.push_back(id);
            }
        }
    }
    config["eos_token_id"] = std::move(ends);
    return config;
}

/// What a GGUF says besides its tensors and its tokenizer.
struct TranslatedSettings {
    std::vector<Property> properties;
    int64_t vocabulary = 0;
    LlamaFit fit;
};

TranslatedSettings translateWeights(Model& model, const Model& opened, const Json& config) {
    const Architecture architecture = translatedArchitecture(model, config);
    WeightRewriting rewriting{architecture, findTensors(model, architecture, Naming::Transformers), {}};
    GgufSettings settings = ggufSettingsFor(architecture, config);
    if (isTrue(&architecture.family().fact("/gguf/pools"))) {
        settings.keys["pooling_type"] = ggufPoolingTypeOf(model);
    } else {
        placeHead(model, architecture, rewriting.found);
    }
    std::set<TensorPlace> places = requiredPlaces(architecture);
    places.merge(rewriting.found.places());
    for (const TensorForm& form : formsOf(architecture, Naming::Gguf, places)) {
        settings.rows.emplace(form.name, form.shape.front());
    }
    // Reading the keys back tells what llama.cpp will compute.
    const Architecture computed = architectureFromGguf(architecture.family(), settings);
    LlamaFit fit = fitToLlamaCpp(architecture, computed);
    if (isTrue(&architecture.family().fact("/gguf/pools"))) {
        const Json own = readConfig(model, "sentence_bert_config.json");
        const Json tokenizer = readConfig(model, "tokenizer_config.json");
        const int64_t longest = asSize(member(own, "max_seq_length"))
                                    .value_or(asSize(member(tokenizer, "model_max_length")).value_or(INT64_MAX));
        if (longest < architecture.size("context")) {
            fit.notes.push_back(fmt::format("A GGUF has no max_seq_length, so llama.cpp does not cut a text to {} "
                                            "tokens as sentence-transformers does.",
                                            formatCount(longest)));
        }
    }
    requirePlaces(rewriting.found, places, architecture, Naming::Transformers);
    if (fit.context > 0) {
        settings.keys["context_length"] = fit.context;
    }

    places.merge(requiredPlaces(computed));
    rewriting.forms = formsOf(computed, Naming::Gguf, places);
    rewriting.queryFactors = fit.queryFactors;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        rewriting.isEdited.push_back(index >= opened.weights.size() || isEdited(weight, opened.weights[index]) ||
                                     weight.values->dtype() == DType::F64);
    }
    rewriteWeights(model, rewriting);
    for (const auto& [name, table] : settings.ropeTables) {
        const TensorPtr values = tensorOfNumbers(DType::F32, table);
        model.weights.push_back({name, name, Role::Buffer, values, values});
    }
    std::vector<Property> properties = ggufPropertiesOf(architecture.family(), settings);
    if (const int64_t types = architecture.size("token_types"); types > 0) {
        GgufKeys(properties).setSize("tokenizer.ggml.token_type_count", types);
    }
    return {std::move(properties), architecture.size("vocabulary"), std::move(fit)};
}

} // namespace

std::vector<std::string> translateToGguf(Job& job, Model& model, const Model& opened, std::vector<std::string>& notes) {
    Container& container = model.container;
    const Json config = readConfig(model);
    TranslatedSettings settings;
    try {
        settings = translateWeights(model, opened, config);
    } catch (const Refusal& reason) {
        failAt(container.path, "it cannot be made a GGUF, since {}; export a folder instead.", reason.what());
    }
    const Json generation = readConfig(model, generationConfigFileName);
    const auto tokenizer = ggufTokenizerOf(job, container, withAllTokenIds(config, generation), settings.vocabulary);
    std::ranges::copy(tokenizer->notes, std::back_inserter(notes));
    std::vector<std::string> differences = tokenizer->differences;
    std::ranges::copy(settings.fit.notes, std::back_inserter(notes));
    if (settings.fit.context > 0) {
        differences.push_back(
            fmt::format("llama.cpp does not follow this model's {}, so the GGUF's context length is {} "
                        "tokens; beyond that the model would compute something else.",
                        settings.fit.contextCause, formatCount(settings.fit.context)));
    }
    if (!generation.value("suppress_tokens", Json()).empty()) {
        differences.emplace_back("A GGUF cannot suppress tokens as generation_config.json does, so llama.cpp may "
                                 "choose them; rule them out with a logit bias.");
    }
    container.properties = std::move(settings.properties);
    setGeneralKeys(container, generation, tokenizer->stripsAsPhi3);
    container.properties.insert(container.properties.end(), tokenizer->keys.begin(), tokenizer->keys.end());
    container.format = &ggufFormat;
    container.sideFiles.clear();
    return differences;
}

} // namespace ws
