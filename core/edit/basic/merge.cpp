#include "edit/basic/adapter_files.h"
#include "edit/fields.h"
#include "edit/steps.h"
#include "model/adapter/adapter_names.h"
#include "model/adapter/lora.h"
#include "model/adapter/lora_config.h"
#include "model/config.h"
#include "tensor/cast.h"

namespace ws {
namespace {

void decodeAll(Draft& draft) {
    for (Weight& weight : draft.model.weights) {
        if (weight.isQuantized() && !weight.isDropped) {
            draft.unpack(weight);
            draft.notes.emplace_back("The merged model stays unquantized unless a later step quantizes it, since that "
                                     "can round the adapter's change away.");
        }
    }
}

/// The model that the adapter sees.
Model withoutDropped(const Model& model) {
    Model base = model;
    std::erase_if(base.weights, [](const Weight& weight) { return weight.isDropped; });
    base.container.warnings.clear();
    return base;
}

/// For weights that the base lacks.
DType usualType(const Model& base) {
    const auto found = std::ranges::find_if(base.weights, [](const Weight& weight) {
        return isParameter(weight.role) && isWideFloat(weight.values->dtype());
    });
    return found == base.weights.end() ? DType::F32 : found->values->dtype();
}

void settleType(Draft& draft, Weight& weight, DType dtype) {
    draft.unpack(weight, dtype);
    if (isWideFloat(weight.values->dtype()) && isWideFloat(dtype)) {
        weight.values = castTensor(weight.values, dtype);
    }
}

/// Takes the merge's changes into the draft, in the base's types.
void adopt(Draft& draft, const Model& base, const Model& merged) {
    std::vector<Weight>& weights = draft.model.weights;
    auto next = merged.weights.begin();
    for (Weight& weight : weights) {
        if (weight.isDropped) {
            continue;
        }
        const Weight before = std::exchange(weight, *next++);
        if (weight.values->key() == before.values->key()) {
            continue;
        }
        settleType(draft, weight, before.values->dtype());
        weight.reference = weight.values->shape() == before.values->shape() ? before.reference : weight.values;
        if (draft.prunings.erase(weight.id) > 0 ||
            (before.encoding && before.encoding->kind == Encoding::Kind::Masked)) {
            draft.warnings.emplace_back("Merging fills in the entries that were pruned; prune afterwards.");
        }
    }
    for (; next != merged.weights.end(); ++next) {
        if (std::ranges::find(weights, next->id, &Weight::id) != weights.end()) {
            failAt(base.container.path,
                   "the adapter needs '{}', which an earlier step dropped or renamed; merge first.", next->id);
        }
        Weight added = *next;
        const auto owner = std::ranges::find(weights, added.tiedTo, &Weight::id);
        settleType(draft, added, owner != weights.end() ? owner->values->dtype() : usualType(base));
        added.reference = owner != weights.end() ? owner->reference : added.values;
        weights.push_back(std::move(added));
    }
}

bool isLanguageHead(const Weight& weight) {
    return !weight.isDropped && lastPart(weight.name) == "weight" && isLanguageHeadName(weight.name);
}

/// PEFT's head then keeps the old embedding, which a file can hold only under the head's own name.
void requireHeadIsKept(const Model& adapter, const Model& merged) {
    const LoraConfig settings(adapter);
    const bool savesEmbedding = std::ranges::any_of(adapter.weights, [&](const Weight& weight) {
        return partOf(weight, settings.json()) == AdapterPart::Copy &&
               isTokenEmbeddingName(without(nameInBase(weight.name), ".modules_to_save"));
    });
    const std::string name = modelClass(readConfig(merged));
    const bool mayHaveHead = !replacesLanguageHead(taskOf(settings.json())) && !name.ends_with("Model");
    if (savesEmbedding && mayHaveHead && !settings.isSet("ensure_weight_tying") &&
        configTiesHead(merged).value_or(false) && std::ranges::none_of(merged.weights, isLanguageHead)) {
        failAt(adapter.container.path, "it unties the embedding from a head whose name is not known; {}.",
               mergeElsewhere);
    }
}

/// Names the class for the adapter's task, and its labels. Returns false if they are not known.
bool describeNewHead(Json& config, const Json& adapterConfig, const Model& merged) {
    const std::string task = taskOf(adapterConfig);
    const std::string ending = task == "SEQ_CLS"        ? "ForSequenceClassification"
                               : task == "TOKEN_CLS"    ? "ForTokenClassification"
                               : task == "QUESTION_ANS" ? "ForQuestionAnswering"
                                                        : "";
    const std::string baseClass = modelClass(config);
    const size_t end = std::min({baseClass.rfind("For"), baseClass.rfind("LMHeadModel"), baseClass.rfind("Model")});
    const auto head = std::ranges::find_if(merged.weights, [](const Weight& weight) {
        return weight.values->shape().size() == 2 &&
               isOneOf(weight.name,
                       {"score.weight", "classifier.weight", "classifier.out_proj.weight", "qa_outputs.weight"});
    });
    if (ending.empty() || end == std::string::npos || head == merged.weights.end()) {
        return false;
    }
    const Json* mapping = member(adapterConfig, "auto_mapping");
    const std::string named = mapping != nullptr ? asText(member(*mapping, "base_model_class")) : "";
    config["architectures"] = Json::array({named.empty() ? baseClass.substr(0, end) + ending : named});
    const int64_t labels = head->values->shape().front();
    if (std::ssize(config.value("id2label", Json())) != labels) {
        config.erase("label2id");
        config.erase("num_labels");
        config["id2label"] = Json::object();
        for (int64_t label = 0; label < labels; ++label) {
            config["id2label"][std::to_string(label)] = fmt::format("LABEL_{}", label);
        }
    }
    return true;
}

/// An adapter may bring a tokenizer, a larger vocabulary, a head of its own, or one for another task.
void updateConfig(Draft& draft, const Model& adapter, const Model& base, const Model& merged) {
    const bool bringsTokenizer = takeAdapterFiles(draft, adapter.container);
    const Json before = readConfig(draft.model);
    Json config = before;
    std::vector<std::string> undescribed;
    bool anyTableChanged = false;
    bool isResized = false;
    for (size_t index = 0; index < merged.weights.size(); ++index) {
        const Weight& weight = merged.weights[index];
        const Tensor* old = index < base.weights.size() ? base.weights[index].values.get() : nullptr;
        const bool isPerToken = isTokenEmbeddingName(weight.name) || isLanguageHeadName(weight.name);
        const bool fits = old != nullptr && old->shape() == weight.values->shape();
        anyTableChanged = anyTableChanged || (isPerToken && (old == nullptr || old->key() != weight.values->key()));
        if (!fits && !isPerToken) {
            undescribed.push_back(weight.name);
        } else if (!fits && old != nullptr && isTokenEmbeddingName(weight.name)) {
            textConfig(config)["vocab_size"] = weight.values->shape().front();
            isResized = true;
        }
    }
    const bool hasOwnHead = std::ranges::any_of(
        merged.weights, [](const Weight& weight) { return isLanguageHead(weight) && weight.tiedTo.empty(); });
    if (anyTableChanged && hasOwnHead && configTiesHead(base).value_or(true)) {
        config["tie_word_embeddings"] = false;
    }
    if (isResized && !bringsTokenizer) {
        draft.warnings.emplace_back("The adapter changes the vocabulary's size and has no tokenizer, so the export has "
                                    "the base's; save the one that it was trained with in the adapter's folder.");
    }
    if (!undescribed.empty() && !describeNewHead(config, readConfig(adapter, adapterConfigFileName), merged)) {
        draft.fitsConfig = false;
        draft.warnings.push_back(fmt::format("The base's config does not describe the adapter's {}; set its "
                                             "architectures and id2label, or give num_labels on loading.",
                                             listSome(undescribed)));
    }
    if (config != before) {
        writeConfig(draft.model, config);
    }
}

} // namespace

std::string MergeStep::summary() const {
    return adapter.empty() ? "Merge an adapter" : "Merge " + adapter;
}

void MergeStep::validate() const {
    if (adapter.empty()) {
        fail<UsageError>("Choose the LoRA adapter to merge: the folder that holds its adapter_config.json, or a "
                         "diffusion model's LoRA file.");
    }
}

void MergeStep::write(Json& object) const {
    object["adapter"] = adapter;
}

void MergeStep::read(Fields& fields) {
    adapter = fields.text("adapter").value_or("");
}

void MergeStep::describe(Draft& draft) const {
    const ModelPtr opened = openModel(draft.job, adapter);
    decodeAll(draft);
    const Model base = withoutDropped(draft.model);
    const ModelPtr merged = withAdapterMerged(draft.job, *opened, base);
    requireHeadIsKept(*opened, *merged);
    adopt(draft, base, *merged);
    if (base.hasConfig()) {
        updateConfig(draft, *opened, base, *merged);
    }
    if (std::ranges::any_of(base.weights, isRenumbered)) {
        draft.warnings.emplace_back("The adapter is merged by the layers' new numbers; if it was trained on the "
                                    "original model, merge it before dropping layers.");
    }
    draft.warnings.insert(draft.warnings.end(), merged->container.warnings.begin(), merged->container.warnings.end());
    draft.otherSources.push_back(opened->container);
}

} // namespace ws
