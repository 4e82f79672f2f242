#include "model/adapter/adapter_names.h"

#include "base/text.h"

namespace ws {

std::string without(std::string name, std::string_view piece) {
    const size_t at = name.find(piece);
    return at == std::string::npos ? name : name.erase(at, piece.size());
}

std::string nameInBase(const std::string& name) {
    const std::string plain = without(without(without(name, ".base_layer"), ".token_adapter"), ".original_module");
    return plain.starts_with(peftPrefix) ? plain.substr(peftPrefix.size()) : plain;
}

// PEFT takes a module if its name merely ends in an entry of the list.
bool isInSavedModule(const std::string& name, const Json& config) {
    const Json* saved = member(config, "modules_to_save");
    return saved != nullptr && saved->is_array() &&
           std::ranges::any_of(*saved, [&](const Json& entry) { return contains(name, asText(&entry) + "."); });
}

AdapterPart partOf(const Weight& weight, const Json& config) {
    const std::string& name = weight.name;
    const bool isBias = lastPart(name) == "bias";
    const bool trainsBiases = !isOneOf(asText(member(config, "bias")), {"", "none"});
    if (contains(name, ".lora_") || contains(name, "lora.") || contains(name, ".modules_to_save.") ||
        (!isBias && lastPart(name) != "weight")) {
        return AdapterPart::Added;
    }
    if (contains(name, ".original_module.")) {
        return AdapterPart::FrozenBase;
    }
    if (!contains(name, ".base_layer.") && (config.empty() || isInSavedModule(name, config))) {
        return AdapterPart::Copy;
    }
    if (isBias) {
        return trainsBiases ? AdapterPart::TrainedBase : AdapterPart::FrozenBase;
    }
    const std::string inBase = nameInBase(name);
    return contains(name, ".base_layer.") || isTokenEmbeddingName(inBase) || isLanguageHeadName(inBase)
               ? AdapterPart::FrozenBase
               : AdapterPart::Added;
}

std::string nameWithoutHolders(const std::string& name) {
    std::vector<std::string> words = split(name, '.');
    std::erase_if(words,
                  [](const std::string& word) { return isOneOf(word, {"model", "language_model", "vision_model"}); });
    std::ranges::replace(words, std::string("block_sparse_moe"), std::string("mlp"));
    return join(words, ".");
}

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

BaseIndex::BaseIndex(const Model& base) {
    for (size_t index = 0; index < base.weights.size(); ++index) {
        // Old files call a norm's parameters gamma and beta.
        const std::string& name = base.weights[index].name;
        const std::string_view leaf = lastPart(name);
        indexOf_.emplace(siblingOf(name, leaf == "gamma" ? "weight" : leaf == "beta" ? "bias" : leaf), index);
        if (const auto [entry, isFirst] = withoutHolders_.emplace(nameWithoutHolders(name), index); !isFirst) {
            entry->second.reset();
        }
        if (isInNumberedBlock(name) && backbone_.empty()) {
            backbone_ = name.substr(0, name.find('.') + 1);
        }
    }
}

std::optional<size_t> BaseIndex::find(const std::string& name) const {
    const std::string inner = name.substr(name.find('.') + 1);
    for (const std::string& candidate : {name, backbone_ + name, isInNumberedBlock(inner) ? backbone_ + inner : name,
                                         contains(inner, ".") ? inner : name}) {
        if (const auto found = indexOf_.find(candidate); found != indexOf_.end()) {
            return found->second;
        }
    }
    const auto found = withoutHolders_.find(nameWithoutHolders(name));
    return found != withoutHolders_.end() ? found->second : std::nullopt;
}

void requireAdapterAndBase(const Model& adapter, const Model& base) {
    if (!adapter.isAdapter || adapter.holdsItsBase) {
        failAt(adapter.container.path, "it is not an adapter on its own, so it takes no base; open it alone.");
    }
    if (base.isAdapter) {
        failAt(base.container.path, "it is an adapter itself; name the model that the adapter was trained on.");
    }
}

std::string rightBaseOf(const Model& adapter) {
    return adapter.namedBase.empty() ? "the model that it was trained on" : adapter.namedBase;
}

} // namespace ws
