#include "model/ties.h"

#include "model/config.h"

namespace ws {
namespace {

void tieSharedStorage(Model& model) {
    // The embedding comes first: it is the name that a tied model is saved under.
    std::vector<Weight*> parameters;
    for (Weight& weight : model.weights) {
        if (isParameter(weight.role) && weight.values->elements() > 0) {
            parameters.push_back(&weight);
        }
    }
    std::ranges::stable_partition(parameters, [](const Weight* weight) { return weight->role == Role::Embedding; });
    std::map<Key, const Weight*> owners;
    for (Weight* weight : parameters) {
        if (const auto [owner, isFirst] = owners.emplace(weight->values->key(), weight); !isFirst) {
            weight->tiedTo = owner->second->id;
        }
    }
}

void tieByConfig(Model& model) {
    std::vector<Weight*> embeddings;
    for (Weight& weight : model.weights) {
        if (weight.role == Role::Embedding && isTokenEmbeddingName(weight.name) && weight.tiedTo.empty()) {
            embeddings.push_back(&weight);
        }
    }
    // An encoder and a decoder both take their embedding from "shared".
    const auto shared = std::ranges::find_if(
        embeddings, [](const Weight* weight) { return moduleOf(weight->name).ends_with("shared"); });
    if (shared == embeddings.end() && embeddings.size() != 1) {
        return;
    }
    const Weight& owner = shared != embeddings.end() ? **shared : *embeddings.front();
    std::vector<std::string> absorbed;
    for (Weight& weight : model.weights) {
        const bool isTokenTable = (weight.role == Role::Head && isLanguageHeadName(weight.name)) ||
                                  (weight.role == Role::Embedding && isTokenEmbeddingName(weight.name));
        if (&weight != &owner && isTokenTable && !weight.packing && weight.values->shape() == owner.values->shape()) {
            weight.tiedTo = owner.id;
            absorbed.push_back(weight.id);
        }
    }
    // BERT's and RoBERTa's heads keep their bias under two names.
    for (Weight& weight : model.weights) {
        if (std::ranges::count(absorbed, weight.tiedTo) > 0) {
            weight.tiedTo = owner.id;
        }
        if (weight.name.ends_with(".decoder.bias") && isLanguageHeadName(weight.name) && weight.tiedTo.empty()) {
            const Weight* twin = model.find(moduleOf(moduleOf(weight.name)) + ".bias");
            if (twin != nullptr && twin->tiedTo.empty() && twin->values->shape() == weight.values->shape()) {
                weight.tiedTo = twin->id;
            }
        }
    }
}

} // namespace

void markTies(Model& model) {
    tieSharedStorage(model);
    if (configTiesHead(model)) {
        tieByConfig(model);
    }
}

} // namespace ws
