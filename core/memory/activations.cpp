#include "memory/activations.h"

#include "memory/sharding.h"
#include "model/dimensions.h"

#include <set>

namespace ws {
namespace {

constexpr int64_t wideBytes = 4;

using Shards = std::vector<LoadedParameter>;

bool isLinearWeight(const LoadedParameter& parameter) {
    return (parameter.role == Role::Linear || parameter.role == Role::Head || parameter.isLanguageHead) &&
           parameter.shape.size() >= 2;
}

/// Null if the layer has none.
const LoadedParameter* matrixIn(const Shards& layer, Block block, Slot slot) {
    const auto found = std::ranges::find_if(layer, [&](const LoadedParameter& parameter) {
        return parameter.part.is(block, slot) && isLinearWeight(parameter) && !parameter.isAdapter;
    });
    return found != layer.end() ? &*found : nullptr;
}

/// Follows autograd through transformers' blocks. A linear layer saves its input only if it trains, and everything
/// that is not linear saves what its derivative needs.
class SavedTensorCount {
public:
    SavedTensorCount(const Architecture& architecture, const LoadedModel& loaded, const AttentionShape& attention,
                     const TrainingRequest& training, int64_t tensorDegree)
        : architecture_(architecture), isAutocast_(training.precision.autocasts),
          isEager_(training.attendsEagerly.value_or(architecture.holds("attends_eagerly"))), degree_(tensorDegree),
          streamBytes_(bytesOf(loaded.mainType())), computeBytes_(isAutocast_ ? 2 : streamBytes_),
          hidden_(architecture.size("hidden")), heads_(ceilDiv(attention.heads, tensorDegree)),
          keyValueHeads_(keyValueHeadsOfRank(attention, tensorDegree)),
          centersNorms_(architecture.holds("centers_norm") ||
                        std::ranges::any_of(loaded.parameters, [](const LoadedParameter& parameter) {
                            return parameter.role == Role::Bias && parameter.part.slot == Slot::Norm;
                        })) {}

    bool isEager() const { return isEager_; }

    StageActivations::Layer ofLayer(const Shards& shards, int64_t layer) const {
        SavedBytes saved = ofModules(shards, layer);
        addAttention(layer, saved);
        for (const Block block : {Block::Mlp, Block::SharedExperts, Block::Experts}) {
            addMlp(shards, block, layer, saved);
        }
        // On a GPU a dropout's mask takes a byte for each value. One follows the attention, and one the MLP.
        saved.perToken +=
            dropsAny({"hidden_dropout_prob", "hidden_dropout", "resid_pdrop", "dropout"}) ? 2 * hidden_ : 0;
        const LoadedParameter* down = matrixIn(shards, Block::Mlp, Slot::Down);
        const int64_t widest =
            down != nullptr ? down->shape.back() : expertWidth(layer) * architecture_.size("active_experts", layer);
        return {saved,
                {.perToken = hidden_ * streamBytes_},
                {.perToken = hidden_ * streamBytes_ + 2 * widest * computeBytes_,
                 .perPair = isEager_ ? heads_ * wideBytes : 0}};
    }

    /// Around the layers. A classifier reads one token of each sequence, but its view keeps all the last states.
    void addOutside(Shards shards, bool isLast, StageActivations& stage) const {
        const auto isHead = [](const LoadedParameter& parameter) {
            return parameter.isLanguageHead && isLinearWeight(parameter) && !parameter.isAdapter;
        };
        const auto head = std::ranges::find_if(shards, isHead);
        const int64_t logits = head != shards.end() ? head->shape.front() : 0;
        std::erase_if(shards,
                      [&](const LoadedParameter& parameter) { return logits == 0 && isLinearWeight(parameter); });
        stage.outside = ofModules(shards, 0);
        stage.outside.perToken += logits == 0 && isLast ? hidden_ * streamBytes_ : 0;
        // The loss saves the log-probabilities in float32. Its backward pass holds two gradients of that size.
        stage.outside.perToken +=
            checkedMul(logits, wideBytes + (architecture_.holds("logit_cap") ? computeBytes_ : 0));
        stage.logitGradient.perToken = checkedMul(logits, 2 * wideBytes);
    }

private:
    /// The norms, linear layers and adapters among `shards`.
    SavedBytes ofModules(const Shards& shards, int64_t layer) const {
        SavedBytes saved;
        std::set<std::pair<Block, Slot>> inputs;
        for (const LoadedParameter& parameter : shards) {
            if (parameter.isAdapter) {
                // PEFT makes a float32 copy of the input for each A, and B saves A's output.
                saved.perToken += parameter.shape.back() * (isAutocast_ ? computeBytes_ : wideBytes);
            } else if (parameter.role == Role::Norm) {
                saved.perToken += normBytes(parameter, layer);
            } else if (parameter.role == Role::Convolution && parameter.trains && parameter.elements() > 0) {
                // A patch's pixels.
                saved.perToken += parameter.elements() / parameter.shape.front() * computeBytes_;
            } else if (isLinearWeight(parameter)) {
                saved.fixed += isAutocast_ && parameter.floatType ? parameter.elements() * computeBytes_ : 0;
                saved.perToken += savesInput(parameter, inputs) ? parameter.shape.back() * computeBytes_ : 0;
            }
        }
        return saved;
    }

    int64_t expertWidth(int64_t layer) const { return ceilDiv(architecture_.size("expert_mlp", layer), degree_); }

    bool dropsAny(std::initializer_list<const char*> keys) const {
        return std::ranges::any_of(keys, [&](const char* key) { return architecture_.holds(std::string("$") + key); });
    }

    /// `inputs` has those that are saved already, since several layers may read one.
    bool savesInput(const LoadedParameter& parameter, std::set<std::pair<Block, Slot>>& inputs) const {
        const Part& part = parameter.part;
        // Those of the experts and of the attention's output are counted with their blocks.
        if (!parameter.trains || parameter.isExpert() || part.is(Block::Attention, Slot::Output)) {
            return false;
        }
        const bool isInner = part.slot == Slot::Down || part.slot == Slot::Latent || !parameter.layer;
        const Block reader = isInner || part.block == Block::Attention ? part.block : Block::Mlp;
        // Autocast makes a copy of the input for each.
        return inputs.emplace(reader, isInner ? part.slot : Slot::Input).second || isAutocast_;
    }

    int64_t normBytes(const LoadedParameter& norm, int64_t layer) const {
        int64_t width = norm.elements();
        if (norm.part.block == Block::Attention && width == architecture_.size("head_size", layer)) {
            width *= lastPart(moduleOf(norm.name)).starts_with('q') ? heads_ : keyValueHeads_;
        }
        if (centersNorms_) {
            return width * streamBytes_;
        }
        // An RMS norm is several operations in float32. Its weight's gradient needs the normalized values too.
        const bool scalesWide = architecture_.holds("norm_adds_one || scales_norm_in_float32");
        return width * (wideBytes + (!norm.trains ? 0 : scalesWide ? wideBytes : streamBytes_));
    }

    void addAttention(int64_t layer, SavedBytes& saved) const {
        if (!architecture_.hasBlock(Block::Attention, layer)) {
            return;
        }
        const int64_t headSize = architecture_.size("head_size", layer);
        const int64_t keysAndValues = 2 * headSize * computeBytes_;
        // The queries, the output, and the keys and values, which only a fused kernel without a mask leaves grouped.
        saved.perToken += keysAndValues * (heads_ + (isEager_ ? heads_ : keyValueHeads_));
        if (!isEager_) {
            saved.perToken += heads_ * wideBytes;
            saved.window = architecture_.windowOf(layer);
            saved.maskedPerToken = keysAndValues * (heads_ - keyValueHeads_);
            saved.maskedPerPair = computeBytes_;
            return;
        }
        // Most families take the softmax in float32, and keep it in both types.
        const bool widens = computeBytes_ < wideBytes && (!architecture_.holds("keeps_softmax_narrow") || isAutocast_);
        const bool drops = dropsAny({"attention_dropout", "attention_probs_dropout_prob", "attn_pdrop"});
        saved.perPair =
            heads_ * (computeBytes_ + (widens ? wideBytes : 0) + (drops ? 1 + (widens ? 0 : computeBytes_) : 0) +
                      (architecture_.holds("score_cap", layer) ? computeBytes_ : 0));
    }

    void addMlp(const Shards& shards, Block block, int64_t layer, SavedBytes& saved) const {
        const LoadedParameter* down = matrixIn(shards, block, Slot::Down);
        if (down == nullptr) {
            return;
        }
        // Families stack experts either way round.
        const int64_t width = block == Block::Experts ? expertWidth(layer) : down->shape.back();
        const Json activation = architecture_.value("activation || $hidden_act || $activation_function", layer);
        const bool isGated =
            matrixIn(shards, block, Slot::Gate) != nullptr || matrixIn(shards, block, Slot::GateUp) != nullptr;
        // GPT-2's GELU is written out in several operations, and ReLU keeps only its output.
        const int64_t ofActivation = activation == "gelu_new"                           ? 4
                                     : activation == "relu" && down->trains && !isGated ? 0
                                                                                        : 1;
        int64_t values = width * (ofActivation + (isGated ? 2 : 0));
        if (block == Block::Experts) {
            // Each copy of a token is gathered, and its output is weighted and put back in order.
            values += 2 * hidden_ + (down->trains ? width + hidden_ : 0);
            values = checkedMul(values, architecture_.size("active_experts", layer));
        }
        saved.perToken = checkedAdd(saved.perToken, checkedMul(values, computeBytes_));
    }

    const Architecture& architecture_;
    bool isAutocast_;
    bool isEager_;
    int64_t degree_;
    int64_t streamBytes_; ///< Of the residual stream
    int64_t computeBytes_;
    int64_t hidden_;
    int64_t heads_;
    int64_t keyValueHeads_;
    bool centersNorms_;
};

void requireTransformerLayers(const LoadedModel& loaded, const AttentionShape& attention) {
    if (loaded.stacks.size() != 1 || attention.heads == 0 || attention.layers.empty()) {
        refuse("it is not one stack of transformer layers that fits its config");
    }
    for (const LoadedParameter& parameter : loaded.parameters) {
        if (parameter.part.block == Block::Recurrent) {
            refuse("what its recurrent layers save depends on the kernels that are installed");
        }
    }
}

int64_t patchesOf(const Model& model) {
    std::map<Dimension, int64_t> sizes = statedDimensions(model);
    if (sizes[Dimension::PatchSize] < 1) {
        refuse("its config does not state how long its input is");
    }
    const int64_t side = sizes[Dimension::ImageSize] / sizes[Dimension::PatchSize];
    return checkedAdd(checkedMul(side, side), 1);
}

void deriveActivations(const Model& described, const LoadedModel& loaded, const AttentionShape& attention,
                       const MemoryRequest& request, Activations& activations) {
    const std::optional<Architecture> architecture = languageArchitectureOf(described);
    if (!architecture || !described.foreignQuantization.empty()) {
        refuse("Weightscope has no description of its layers");
    }
    requireTransformerLayers(loaded, attention);
    activations.fixedTokens = architecture->holds("vocabulary") ? 0 : patchesOf(described);
    const SavedTensorCount count(*architecture, loaded, attention, request.training.value_or(TrainingRequest()),
                                 request.tensorDegree);
    activations.attendsEagerly = count.isEager();
    std::map<std::pair<int64_t, std::optional<int64_t>>, Shards> byStageAndLayer;
    std::vector<StageActivations> stages(static_cast<size_t>(request.pipelineDegree));
    bool hasTowers = false;
    for (const LoadedParameter& parameter : loaded.parameters) {
        hasTowers = hasTowers || parameter.part.component != Component::Main;
        if (parameter.part.component == Component::Main) {
            byStageAndLayer[{stageOf(parameter, loaded, request.pipelineDegree), parameter.layer}].push_back(
                shardOf(parameter, attention, request.tensorDegree));
        }
    }
    for (const auto& [place, shards] : byStageAndLayer) {
        StageActivations& stage = stages[static_cast<size_t>(place.first)];
        stage.microBatches = request.pipelineDegree - place.first;
        if (const std::optional<int64_t> layer = place.second) {
            stage.layers.push_back(count.ofLayer(shards, *layer));
        } else {
            count.addOutside(shards, stage.microBatches == 1, stage);
        }
    }
    activations.stages = std::move(stages);
    if (hasTowers) {
        activations.notes.emplace_back("Activations are those of text alone; pictures and sound add their towers'.");
    }
    if (request.pipelineDegree > 1) {
        activations.notes.emplace_back(
            "Each stage holds the activations of a batch for itself and for each later stage, as in a 1F1B schedule.");
    }
}

} // namespace

int64_t SavedBytes::at(int64_t batch, int64_t tokens) const {
    const int64_t masked = window > 0 && tokens >= window ? 1 : 0;
    const int64_t ofToken =
        checkedAdd(perToken + masked * maskedPerToken, checkedMul(perPair + masked * maskedPerPair, tokens));
    return checkedAdd(fixed, checkedMul(checkedMul(batch, tokens), ofToken));
}

int64_t StageActivations::saved(int64_t batch, int64_t tokens, bool checkpoints) const {
    int64_t bytes = outside.at(batch, tokens);
    for (const Layer& layer : layers) {
        bytes = checkedAdd(bytes, (checkpoints ? layer.input : layer.whole).at(batch, tokens));
    }
    return checkedMul(bytes, microBatches);
}

int64_t StageActivations::peak(int64_t batch, int64_t tokens, bool checkpoints) const {
    int64_t more = logitGradient.at(batch, tokens);
    for (const Layer& layer : layers) {
        // By then the backward pass has freed what the head saved.
        more = std::max(more,
                        checkedAdd(checkpoints ? layer.whole.at(batch, tokens) : 0, layer.gradients.at(batch, tokens)) -
                            outside.at(batch, tokens));
    }
    return checkedAdd(saved(batch, tokens, checkpoints), more);
}

Activations activationsOf(const Model& described, const LoadedModel& loaded, const AttentionShape& attention,
                          const MemoryRequest& request) {
    Activations activations;
    try {
        deriveActivations(described, loaded, attention, request, activations);
    } catch (const Refusal& reason) {
        activations.reason = reason.what();
    }
    return activations;
}

} // namespace ws
