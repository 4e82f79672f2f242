#include "model/adapter.h"

#include "model/config.h"
#include "model/ties.h"

#include <set>
#include <unordered_map>

namespace ws {
namespace {

constexpr std::string_view peftPrefix = "base_model.model.";

/// What a tensor of an adapter's file is to the base model.
enum class Part : uint8_t {
    Added,       ///< LoRA's matrices, DoRA's magnitudes and the like
    Copy,        ///< Of one of `modules_to_save`: it trains, and the original stays beside it
    TrainedBase, ///< A bias of the base's own
    FrozenBase,  ///< Such as a resized embedding, saved only so that the adapter loads
};

std::string without(std::string name, std::string_view piece) {
    const size_t at = name.find(piece);
    return at == std::string::npos ? name : name.erase(at, piece.size());
}

/// The name that the tensor, or the one it adapts, has in the base.
std::string nameInBase(const std::string& name) {
    const std::string plain = without(without(without(name, ".base_layer"), ".token_adapter"), ".original_module");
    return plain.starts_with(peftPrefix) ? plain.substr(peftPrefix.size()) : plain;
}

/// What PEFT calls the frozen tensor beside a copy that trains.
std::string originalName(const std::string& name) {
    return siblingOf(name, fmt::format("original_module.{}", lastPart(name)));
}

bool isLoraName(const std::string& name) {
    return contains(name, ".lora_A.") || contains(name, ".lora_embedding_A");
}

/// PEFT takes a module if its name merely ends in an entry of the list.
bool isInSavedModule(const std::string& name, const Json& config) {
    const Json* saved = member(config, "modules_to_save");
    return saved != nullptr && saved->is_array() &&
           std::ranges::any_of(*saved, [&](const Json& entry) { return contains(name, asText(&entry) + "."); });
}

Part partOf(const Weight& weight, const Json& config) {
    const std::string& name = weight.name;
    const bool isBias = lastPart(name) == "bias";
    const bool trainsBiases = !isOneOf(asText(member(config, "bias")), {"", "none"});
    if (contains(name, ".lora_") || contains(name, ".modules_to_save.") || (!isBias && lastPart(name) != "weight")) {
        return Part::Added;
    }
    if (contains(name, ".original_module.")) {
        return Part::FrozenBase;
    }
    if (!contains(name, ".base_layer.") && (config.empty() || isInSavedModule(name, config))) {
        return Part::Copy;
    }
    if (isBias) {
        return trainsBiases ? Part::TrainedBase : Part::FrozenBase;
    }
    const std::string inBase = nameInBase(name);
    return contains(name, ".base_layer.") || isTokenEmbeddingName(inBase) || isLanguageHeadName(inBase)
               ? Part::FrozenBase
               : Part::Added;
}

/// PEFT's task type, also where the config names only the class.
std::string taskOf(const Json& config) {
    const Json* mapping = member(config, "auto_mapping");
    const std::string type = mapping != nullptr ? asText(member(*mapping, "base_model_class")) : "";
    for (const auto& [ending, task] : {std::pair{"ForSequenceClassification", "SEQ_CLS"},
                                       {"ForTokenClassification", "TOKEN_CLS"},
                                       {"ForQuestionAnswering", "QUESTION_ANS"},
                                       {"ForMultipleChoice", "SEQ_CLS"},
                                       {"ForImageClassification", "IMAGE_CLS"},
                                       {"ForMaskedLM", "MASKED_LM"},
                                       {"LMHeadModel", "CAUSAL_LM"},
                                       {"Model", "FEATURE_EXTRACTION"}}) {
        if (type.ends_with(ending)) {
            return task;
        }
    }
    return asText(member(config, "task_type"));
}

bool replacesLanguageHead(std::string_view task) {
    return isOneOf(task, {"SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS", "FEATURE_EXTRACTION"});
}

bool usesPooler(std::string_view task, const Model& base) {
    return task == "SEQ_CLS" ? !contains(base.modelType, "roberta")
                             : !isOneOf(task, {"TOKEN_CLS", "QUESTION_ANS", "MASKED_LM", "IMAGE_CLS"});
}

/// Whether the class for this task has the weight at all. A base's file has the heads that it was pretrained with.
bool isUsedFor(std::string_view task, const Model& base, const Weight& weight) {
    const std::string top = weight.name.substr(0, weight.name.find('.'));
    const bool isLanguageHead =
        isLanguageHeadName(weight.name) || top.starts_with("vocab_") || top == "cls" || top == "lm_head";
    const bool isPooler = contains("." + weight.name, ".pooler.");
    const bool isUnused =
        (isLanguageHead && replacesLanguageHead(task)) || (isPooler && !usesPooler(task, base)) ||
        (task == "FEATURE_EXTRACTION" && isOneOf(top, {"classifier", "pre_classifier", "score", "qa_outputs"})) ||
        (task == "MASKED_LM" && weight.name.starts_with("cls.seq_relationship."));
    return !isUnused;
}

class Attachment {
public:
    Attachment(const Model& adapter, const Model& base)
        : adapter_(adapter), base_(base), config_(readConfig(adapter, adapterConfigFileName)), task_(taskOf(config_)),
          joined_(adapter) {
        for (size_t index = 0; index < base.weights.size(); ++index) {
            // Old files call a norm's parameters gamma and beta.
            const std::string& name = base.weights[index].name;
            const std::string_view leaf = lastPart(name);
            indexOf_.emplace(siblingOf(name, leaf == "gamma" ? "weight" : leaf == "beta" ? "bias" : leaf), index);
            if (isInNumberedBlock(name) && backbone_.empty()) {
                backbone_ = name.substr(0, name.find('.') + 1);
            }
        }
    }

    Model join() {
        for (const Weight& weight : adapter_.weights) {
            place(weight);
        }
        addBase();
        Container& container = joined_.container;
        container.warnings.insert(container.warnings.end(), base_.container.warnings.begin(),
                                  base_.container.warnings.end());
        container.countsAreUncertain = container.countsAreUncertain || !base_.countsAreExact();
        container.weightFiles.insert(container.weightFiles.end(), base_.container.weightFiles.begin(),
                                     base_.container.weightFiles.end());
        warnOfDoubts();
        std::ranges::sort(joined_.weights, naturalLess, &Weight::name);
        return std::move(joined_);
    }

private:
    /// Either may have been saved with or without the prefix of the model inside its head.
    std::optional<size_t> find(const std::string& name) const {
        const std::string inner = name.substr(name.find('.') + 1);
        for (const std::string& candidate :
             {name, backbone_ + name, isInNumberedBlock(inner) ? backbone_ + inner : name,
              contains(inner, ".") ? inner : name}) {
            if (const auto found = indexOf_.find(candidate); found != indexOf_.end()) {
                return found->second;
            }
        }
        return std::nullopt;
    }

    void place(const Weight& weight) {
        const std::string name = nameInBase(weight.name);
        const Part part = partOf(weight, config_);
        if (part == Part::Added) {
            checkFit(weight, name);
            return;
        }
        const std::optional<size_t> own = find(name);
        const bool isTiedHead = !own && isLanguageHeadName(name) && lastPart(name) == "weight";
        if (own && (part != Part::Copy || base_.weights[*own].values->shape() != weight.values->shape())) {
            replaced_[*own] = weight.id;
        }
        if (part == Part::Copy && !isTiedHead && (!own || replaced_.contains(*own)) &&
            !adapter_.find(originalName(weight.name))) {
            // A new or resized module has a frozen original of its own size.
            Weight original = weight;
            original.id = original.name = originalName(weight.name);
            original.requiresGrad = false;
            original.tiedTo.clear();
            joined_.weights.push_back(std::move(original));
        }
    }

    void checkFit(const Weight& weight, const std::string& name) {
        const size_t mark = std::min(name.find(".lora_A."), name.find(".lora_B."));
        if (mark == std::string::npos || weight.values->shape().size() != 2 || contains(name, ".experts.")) {
            return;
        }
        const std::string module = name.substr(0, mark);
        const std::optional<size_t> own = find(module + ".weight");
        if (!own) {
            if (!isLanguageHeadName(module + ".weight")) {
                unmatched_.push_back(module);
            }
            return;
        }
        const Weight& target = base_.weights[*own];
        const Shape& shape = target.values->shape();
        const size_t side = name[mark + 6] == 'A' ? 1 : 0;
        const size_t targetSide = target.conv1d && !target.packing ? 1 - side : side;
        if (target.role == Role::Linear && shape.size() == 2 && shape[targetSide] != weight.values->shape()[side]) {
            failAt(base_.container.path, "it is not this adapter's base, since '{}' is {} and '{}' is {}; name {}.",
                   target.name, formatShape(shape), weight.name, formatShape(weight.values->shape()),
                   adapter_.namedBase.empty() ? "the model that it was trained on" : adapter_.namedBase);
        }
    }

    void addBase() {
        std::set<std::string_view> taken;
        for (const Weight& weight : adapter_.weights) {
            taken.insert(weight.name);
        }
        const auto idOf = [&](const std::string& id) {
            const std::optional<size_t> index = find(id);
            return index && replaced_.contains(*index) ? replaced_.at(*index) : "base:" + id;
        };
        std::vector<std::string> unused;
        for (size_t index = 0; index < base_.weights.size(); ++index) {
            Weight weight = base_.weights[index];
            if (!isUsedFor(task_, base_, weight)) {
                unused.push_back(weight.name);
            } else if (!replaced_.contains(index)) {
                weight.id = "base:" + weight.id;
                weight.tiedTo = weight.tiedTo.empty() ? "" : idOf(weight.tiedTo);
                weight.name.insert(0, peftPrefix);
                if (taken.contains(weight.name)) {
                    weight.name = originalName(weight.name);
                }
                weight.requiresGrad = false;
                joined_.weights.push_back(std::move(weight));
            }
        }
        tieSavedHead();
        if (!unused.empty()) {
            joined_.container.warnings.push_back(fmt::format(
                "The adapter's task has no use for these of the base, which are left out: {}.", listSome(unused)));
        }
    }

    /// An adapter's file has a tied embedding and head as two tensors.
    void tieSavedHead() {
        if (!configTiesHead(base_).value_or(false)) {
            return;
        }
        const auto isFrozen = [](const Weight& weight, bool (*isNamed)(const std::string&)) {
            return weight.requiresGrad == false && weight.tiedTo.empty() && weight.values->shape().size() == 2 &&
                   isNamed(nameInBase(weight.name));
        };
        const auto embedding = std::ranges::find_if(
            joined_.weights, [&](const Weight& weight) { return isFrozen(weight, isTokenEmbeddingName); });
        for (Weight& weight : joined_.weights) {
            if (embedding != joined_.weights.end() && !weight.id.starts_with("base:") &&
                isFrozen(weight, isLanguageHeadName)) {
                weight.tiedTo = embedding->id;
            }
        }
    }

    void warnOfDoubts() {
        Container& container = joined_.container;
        unmatched_.erase(std::unique(unmatched_.begin(), unmatched_.end()), unmatched_.end());
        if (!unmatched_.empty() && (base_.architecture == nullptr || !base_.architecture->renamedOnLoading)) {
            container.doubt(fmt::format("The base has no {}, so it may not be this adapter's.", listSome(unmatched_)));
        }
        // Other methods hold parameters that they do not save, or save what is no parameter.
        if (const std::string method = asText(member(config_, "peft_type"));
            !isOneOf(method, {"", "LORA", "IA3", "LOHA", "LOKR", "PROMPT_TUNING"})) {
            container.doubt(fmt::format("For {} adapters, PEFT may count other parameters than those saved.", method));
        }
        const bool lacksHead =
            task_ != "FEATURE_EXTRACTION" && std::ranges::none_of(joined_.weights, [](const Weight& weight) {
                return contains(weight.name, "classifier.") || contains(weight.name, "score.") ||
                       contains(weight.name, "qa_outputs.");
            });
        const Json baseConfig = readConfig(base_);
        const bool lacksPooler = contains(base_.modelType, "bert") && !contains(base_.modelType, "distilbert") &&
                                 usesPooler(task_, base_) && !find("pooler.dense.weight");
        if (replacesLanguageHead(task_) && (base_.architecture == nullptr || lacksPooler || lacksHead ||
                                            isTrue(member(baseConfig, "is_encoder_decoder")))) {
            container.doubt(
                "The adapter's task takes another class than the base was saved from, which may have other layers.");
        }
    }

    const Model& adapter_;
    const Model& base_;
    Json config_;
    std::string task_;
    Model joined_;
    std::string backbone_; ///< Such as "model." or "bert."
    std::unordered_map<std::string, size_t> indexOf_;
    std::map<size_t, std::string> replaced_; ///< Weights of the base, with the id of what takes their place
    std::vector<std::string> unmatched_;
};

} // namespace

void identifyAdapter(Job& job, Model& model) {
    const auto lora = std::ranges::find_if(model.weights, isLoraName, &Weight::name);
    // A model with its own config may have low-rank layers that are no adapter.
    const bool byName = lora != model.weights.end() && !model.hasConfig() && !lora->requiresGrad.has_value();
    model.isAdapter = byName || model.container.sideFiles.contains(adapterConfigFileName);
    if (!model.isAdapter) {
        return;
    }
    const Json config = readConfig(model, adapterConfigFileName);
    model.namedBase = asText(member(config, "base_model_name_or_path"));
    // An adapter's own file may have an embedding or a head of the base, but never a layer of its blocks.
    const auto inBlock = std::ranges::find_if(model.weights, [](const Weight& weight) {
        return contains(weight.name, ".lora_A.") &&
               !isLanguageHeadName(weight.name.substr(0, weight.name.find(".lora_A.")) + ".weight");
    });
    const std::string module =
        inBlock == model.weights.end() ? "" : inBlock->name.substr(0, inBlock->name.find(".lora_A."));
    model.holdsItsBase =
        !module.empty() && (model.find(module + ".base_layer.weight") || model.find(module + ".weight"));
    // Of several adapters in one model, PEFT trains the one that is active: at first, "default".
    const bool hasDefault = model.find(module + ".lora_A.default.weight") != nullptr;
    for (Weight& weight : model.weights) {
        const Part part = partOf(weight, config);
        weight.requiresGrad = model.holdsItsBase
                                  ? (contains(weight.name, ".lora_") || contains(weight.name, ".modules_to_save.")) &&
                                        (!hasDefault || contains(weight.name, ".default"))
                                  : part != Part::FrozenBase;
        // With a resized vocabulary, PEFT saves a copy under two names.
        if (contains(weight.name, ".modules_to_save.")) {
            tieIfCopy(job, model, weight, model.find(without(weight.name, ".modules_to_save")));
        } else if (weight.name.ends_with(".decoder.bias")) {
            tieIfCopy(job, model, weight, model.find(without(weight.name, ".decoder")));
        }
    }
    if (isTrue(member(config, "ensure_weight_tying"))) {
        const auto embedding = std::ranges::find_if(model.weights, isTokenEmbeddingName, &Weight::name);
        const auto head = std::ranges::find_if(model.weights, isLanguageHeadName, &Weight::name);
        if (embedding != model.weights.end() && head != model.weights.end()) {
            tieIfCopy(job, model, *head, &*embedding);
        }
    }
}

ModelPtr withBase(const Model& adapter, const Model& base) {
    if (!adapter.isAdapter || adapter.holdsItsBase) {
        failAt(adapter.container.path, "it is not a PEFT adapter on its own, so it takes no base; open it alone.");
    }
    if (base.isAdapter) {
        failAt(base.container.path, "it is an adapter itself; name the model that the adapter was trained on.");
    }
    return std::make_shared<const Model>(Attachment(adapter, base).join());
}

} // namespace ws
