#include "edit/pad/vocabulary.h"

#include "model/config.h"

namespace ws {
namespace {

auto findEmbedding(const Model& model, std::optional<int64_t> rows) {
    const auto find = [&](Role role, const auto& isNamed) {
        return std::ranges::find_if(model.weights, [&](const Weight& weight) {
            return !weight.isDropped && weight.role == role && isNamed(weight.name) && weight.values->elements() > 0 &&
                   (!rows || weight.values->shape().front() == *rows);
        });
    };
    const auto embedding = find(Role::Embedding, isTokenEmbeddingName);
    const auto head = find(Role::Head, isLanguageHeadName);
    if (embedding != model.weights.end() || head == model.weights.end() || !configTiesHead(model).value_or(false)) {
        return embedding;
    }
    // safetensors' own `save_model` keeps a tie only under the head's name. A twin may be an embedding of odd name.
    const auto isAlike = [&](const Weight& weight) { return weight.values->shape() == head->values->shape(); };
    return std::ranges::count_if(model.weights, isAlike) == 1 ? head : embedding;
}

} // namespace

TokenTensors findVocabulary(const Model& model) {
    const Json config = readConfig(model);
    const std::optional<int64_t> configured = asSize(member(textConfig(config), "vocab_size"));
    if (model.hasConfig() && !textConfig(config).contains("vocab_size")) {
        failAt(
            model.container.path,
            "its config has no vocab_size, so it has no vocabulary to pad; pad a dimension of the tensors you mean.");
    }
    if (model.hasConfig() && !configured) {
        failAt(model.container.path,
               "its config has no whole number as vocab_size; mend that, or pad a dimension of the tensors you mean.");
    }
    const auto embedding = findEmbedding(model, configured);
    if (embedding == model.weights.end()) {
        failAt(model.container.path, "it has no token embedding{}; pad a dimension of the tensors you mean instead.",
               model.hasConfig() ? " with as many rows as the config's vocab_size" : "");
    }
    TokenTensors vocabulary{embedding->values->shape().front(), {}, {}};
    const bool sizeIsTelling = distinctiveVocabularySize(config).has_value();
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        if (weight.isDropped) {
            continue;
        }
        const Shape& shape = weight.values->shape();
        const size_t dimension = weight.name.ends_with("final_logits_bias") ? 1 : 0;
        const bool isPerToken =
            dimension == 1 || weight.tiedTo == embedding->ownerId() ||
            (isParameter(weight.role) &&
             (weight.role == Role::Head || isTokenEmbeddingName(weight.name) || isLanguageHeadName(weight.name))) ||
            (weight.role == Role::Bias && sizeIsTelling && !isInNumberedBlock(weight.name));
        const Weight* owner = weight.role == Role::Bias ? model.find(moduleOf(weight.name) + ".weight") : nullptr;
        const bool isHeadBias = owner != nullptr && owner->role == Role::Head;
        if ((isPerToken || isHeadBias) && shape.size() > dimension && shape[dimension] == vocabulary.size) {
            vocabulary.members.push_back({index, dimension});
        } else if (model.family == nullptr && std::ranges::count(shape, vocabulary.size) > 0) {
            vocabulary.doubtful.push_back(weight.name);
        }
    }
    return vocabulary;
}

void recordVocabularySize(Model& model, int64_t size) {
    if (model.hasConfig()) {
        Json config = readConfig(model);
        textConfig(config)["vocab_size"] = size;
        writeConfig(model, config);
    }
}

bool suppressTokens(Model& model, Range ids) {
    const Json config = readConfig(model);
    const bool hasOwnFile = model.container.sideFiles.contains(generationConfigFileName);
    constexpr int64_t longestList = 1 << 20;
    if ((!hasOwnFile && !isCausalLanguageModel(config)) || ids.count > longestList) {
        return false;
    }
    Json generation = readConfig(model, generationConfigFileName);
    // Once the file exists, transformers no longer takes these from the model's config.
    for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"}) {
        if (!hasOwnFile && config.contains(key)) {
            generation[key] = config[key];
        }
    }
    // With this mark it would rebuild the generation config from the model's, and drop the list.
    generation.erase("_from_model_config");
    Json& suppressed = generation["suppress_tokens"];
    if (!suppressed.is_array()) {
        suppressed = Json::array();
    }
    for (int64_t id = ids.first; id < ids.end(); ++id) {
        suppressed.push_back(id);
    }
    writeConfig(model, generation, generationConfigFileName);
    return true;
}

} // namespace ws
