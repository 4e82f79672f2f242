#include "model/adapter/adapter.h"
#include "model/adapter/adapter_names.h"
#include "model/config.h"

#include <set>

namespace ws {
namespace {

/// What PEFT calls the frozen tensor beside a copy that trains.
std::string originalName(const std::string& name) {
    return siblingOf(name, fmt::format("original_module.{}", lastPart(name)));
}

bool usesPooler(std::string_view task, const Model& base) {
    return task == "SEQ_CLS" ? familyOf(base.modelType).fact("/pooler") != "unused"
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
          joined_(adapter), index_(base) {}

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
    void place(const Weight& weight) {
        const std::string name = nameInBase(weight.name);
        const AdapterPart part = partOf(weight, config_);
        if (part == AdapterPart::Added) {
            checkFit(weight, name);
            return;
        }
        const std::optional<size_t> own = index_.find(name);
        const bool isTiedHead = !own && isLanguageHeadName(name) && lastPart(name) == "weight";
        if (own && (part != AdapterPart::Copy || base_.weights[*own].values->shape() != weight.values->shape())) {
            replaced_[*own] = weight.id;
        }
        if (part == AdapterPart::Copy && !isTiedHead && (!own || replaced_.contains(*own)) &&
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
        const std::optional<size_t> own = index_.find(module + ".weight");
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
                   rightBaseOf(adapter_));
        }
    }

    void addBase() {
        std::set<std::string_view> taken;
        for (const Weight& weight : adapter_.weights) {
            taken.insert(weight.name);
        }
        const auto idOf = [&](const std::string& id) {
            const std::optional<size_t> index = index_.find(id);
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
        if (!unmatched_.empty() && !familyOf(base_.modelType).loading.renamesAny()) {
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
        const bool lacksPooler = !familyOf(base_.modelType).fact("/pooler").is_null() && usesPooler(task_, base_) &&
                                 !index_.find("pooler.dense.weight");
        if (replacesLanguageHead(task_) &&
            (base_.family == nullptr || lacksPooler || lacksHead || isTrue(member(baseConfig, "is_encoder_decoder")))) {
            container.doubt(
                "The adapter's task takes another class than the base was saved from, which may have other layers.");
        }
    }

    const Model& adapter_;
    const Model& base_;
    Json config_;
    std::string task_;
    Model joined_;
    BaseIndex index_;
    std::map<size_t, std::string> replaced_; ///< Weights of the base, with the id of what takes their place
    std::vector<std::string> unmatched_;
};

} // namespace

ModelPtr withBase(const Model& adapter, const Model& base) {
    requireAdapterAndBase(adapter, base);
    return std::make_shared<const Model>(Attachment(adapter, base).join());
}

} // namespace ws
