#include "edit/pad/vocabulary.h"

#include "base/text.h"
#include "edit/structure/axis_place.h"
#include "model/config.h"

namespace ws {
namespace {

/// Finds the dimension of a weight that counts tokens: by its description, and without one by its part and shape.
class TokenDimensions {
public:
    explicit TokenDimensions(const Model& model) : model_(model) {
        const Json config = readConfig(model);
        architecture_ = Architecture::of(config);
        // Beside a language model's own config, a size at the top level may be a stale default.
        const Json* nested = member(config, "text_config");
        const Json& text = nested != nullptr && nested->contains("vocab_size") ? *nested : config;
        isSizeDistinctive_ = distinctiveVocabularySize(text).has_value();
        if (model.hasConfig()) {
            size_ = architecture_ ? architecture_->size("vocabulary") : asSize(member(text, "vocab_size")).value_or(0);
        } else if (const auto table = std::ranges::find_if(model.weights, isTokenTable); table != model.weights.end()) {
            size_ = table->values->shape().front();
        }
        if (size_ == 0) {
            refuse("{}",
                   model.hasConfig() ? "its config has no whole number as vocab_size" : "it has no token embedding");
        }
    }

    static bool isTokenTable(const Weight& weight) {
        return !weight.isDropped && isParameter(weight.role) && weight.part.is(Block::Embedding, Slot::Tokens) &&
               weight.values->shape().size() == 2;
    }

    int64_t size() const { return size_; }

    std::optional<size_t> of(const Weight& weight) const {
        const std::optional<TensorMatch> match = describe(weight);
        if (!match || !architecture_) {
            return inferred(weight);
        }
        // A second table of tokens may have a shorter vocabulary of its own.
        const std::optional<PlacedAxis> axis = findAxis(*architecture_, *match, weight, "vocabulary");
        return axis && architecture_->size(axis->name) == size_ ? std::optional(axis->place.dimension) : std::nullopt;
    }

    /// Whether a weight that does not count tokens for certain has a dimension that may.
    bool isDoubtful(const Weight& weight) const {
        const bool isUnknown = weight.part.block == Block::None && weight.part.slot == Slot::Other &&
                               weight.role != Role::Bias && !isInNumberedBlock(weight.name);
        return std::ranges::count(weight.values->shape(), size_) > 0 && (isSizeDistinctive_ || isUnknown) &&
               !describe(weight) && !isQuantizationSideData(weight.name);
    }

private:
    std::optional<TensorMatch> describe(const Weight& weight) const {
        return architecture_ ? architecture_->family().match(weight.name) : std::nullopt;
    }

    std::optional<size_t> inferred(const Weight& weight) const {
        const Shape& shape = weight.values->shape();
        if (weight.name.ends_with("logits_bias") && shape == Shape{1, size_}) {
            return 1;
        }
        if (shape.empty() || shape.front() != size_ || !isParameter(weight.role)) {
            return std::nullopt;
        }
        const Weight* matrix = weight.role == Role::Bias ? model_.find(siblingOf(weight.name, "weight")) : nullptr;
        const bool isPerToken = weight.part.slot == Slot::Tokens || weight.part.block == Block::Head ||
                                (matrix != nullptr && matrix->part.block == Block::Head) ||
                                (isSizeDistinctive_ && (weight.role == Role::Embedding || weight.role == Role::Bias));
        return isPerToken ? std::optional<size_t>(0) : std::nullopt;
    }

    const Model& model_;
    std::optional<Architecture> architecture_;
    bool isSizeDistinctive_ = false;
    int64_t size_ = 0;
};

bool isOfLanguageModel(const Weight& weight) {
    return !weight.isDropped && weight.role != Role::Optimizer && weight.role != Role::Ema &&
           (weight.part.component == Component::Main || weight.part.component == Component::Draft);
}

/// Configs repeat the size under other keys, and in the configs of their parts.
void replaceVocabularySizes(Json& config, int64_t old, int64_t size) {
    for (const auto& [key, value] : config.items()) {
        if (value.is_object() && !contains(key, "vision") && !contains(key, "audio")) {
            replaceVocabularySizes(value, old, size);
        } else if (contains(key, "vocab_size") && value == old) {
            value = size;
        }
    }
}

} // namespace

TokenTensors findVocabulary(const Model& model) {
    const TokenDimensions dimensions(model);
    std::map<std::string_view, size_t> dimensionOfOwner;
    // safetensors' `save_model` keeps a tie only under the head's name.
    bool hasEmbedding = false;
    for (const Weight& weight : model.weights) {
        if (const auto dimension = isOfLanguageModel(weight) ? dimensions.of(weight) : std::nullopt) {
            dimensionOfOwner.emplace(weight.ownerId(), *dimension);
            hasEmbedding = hasEmbedding || weight.role == Role::Embedding ||
                           (weight.role == Role::Head && configTiesHead(model).value_or(false));
        }
    }
    if (!hasEmbedding) {
        refuse("it has no token embedding of {}", countOf(dimensions.size(), "row"));
    }
    TokenTensors vocabulary{dimensions.size(), {}};
    std::vector<std::string> doubtful;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        if (const auto found = dimensionOfOwner.find(weight.ownerId());
            found != dimensionOfOwner.end() && !weight.isDropped) {
            vocabulary.members.push_back({index, found->second});
        } else if (isOfLanguageModel(weight) && dimensions.isDoubtful(weight)) {
            doubtful.push_back(weight.name);
        }
    }
    if (!doubtful.empty()) {
        refuse("it is not known whether the dimension of {} in {} counts tokens", formatCount(vocabulary.size),
               listSome(doubtful));
    }
    return vocabulary;
}

void recordVocabularySize(Model& model, int64_t old, int64_t size) {
    if (!model.hasConfig()) {
        return;
    }
    Json config = readConfig(model);
    if (const std::optional<Architecture> architecture = Architecture::of(config)) {
        // The config may have left a size to its default.
        Architecture padded = *architecture;
        for (const auto& [axis, formula] : architecture->family().fact("/axes").items()) {
            if (axis.ends_with("vocabulary") && architecture->size(axis) == old) {
                padded = padded.with(architecture->keyOf(axis), size);
            }
        }
        config = padded.wholeConfig(std::move(config));
    }
    replaceVocabularySizes(config, old, size);
    writeConfig(model, config);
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
