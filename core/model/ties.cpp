#include "model/ties.h"

#include "model/config.h"

#include <memory_resource>
#include <unordered_map>

namespace ws {
namespace {

void tieSharedStorage(Model& model) {
    // The embedding comes first: it is the name that a tied model is saved under.
    std::vector<Weight*> parameters;
    parameters.reserve(model.weights.size());
    for (Weight& weight : model.weights) {
        if (isParameter(weight.role) && weight.values->elements() > 0) {
            parameters.push_back(&weight);
        }
    }
    std::ranges::stable_partition(parameters, [](const Weight* weight) { return weight->role == Role::Embedding; });
    const auto hash = [](const Key& key) { return key.low; };
    std::pmr::monotonic_buffer_resource memory;
    std::pmr::unordered_map<Key, const Weight*, decltype(hash)> owners(parameters.size(), &memory);
    for (Weight* weight : parameters) {
        if (const auto [owner, isFirst] = owners.emplace(weight->values->key(), weight); !isFirst) {
            weight->tiedTo = owner->second->id;
        }
    }
    // A mask gives one side of a tie other values, which must be written, but no parameters of its own.
    for (Weight* weight : parameters) {
        if (weight->tiedTo.empty() && weight->encoding && weight->encoding->kind == Encoding::Kind::Masked) {
            weight->sharesParameter = !owners.emplace(weight->encoding->parts.front().values->key(), weight).second;
        }
    }
}

/// Compares samples spread over both, which tells a copy from a separately trained tensor at no cost.
bool looksLikeCopy(Job& job, const Weight& copy, const Weight& owner) {
    const Tensor& first = *copy.values;
    const Tensor& second = *owner.values;
    if (copy.packing || owner.packing || first.shape() != second.shape() || first.dtype() != second.dtype() ||
        first.elements() == 0 || !first.whyUnreadable().empty() || !second.whyUnreadable().empty()) {
        return false;
    }
    constexpr int64_t samples = 16;
    const int64_t length = std::min<int64_t>(first.elements(), 256);
    const auto sample = [&](const Tensor& tensor) {
        const Reader reader = tensor.prepare(job);
        const int64_t bytes = length * bytesOf(tensor.dtype());
        std::vector<std::byte> values(static_cast<size_t>(samples * bytes));
        for (int64_t index = 0; index < samples; ++index) {
            reader.values({(tensor.elements() - length) / (samples - 1) * index, length},
                          values.data() + index * bytes);
        }
        return values;
    };
    return sample(first) == sample(second);
}

bool isTokenEmbedding(const Weight& weight) {
    return weight.role == Role::Embedding && isTokenEmbeddingName(weight.name);
}

void tieByConfig(Job& job, Model& model) {
    // An encoder and a decoder both take their embedding from "shared".
    auto owner = std::ranges::find_if(model.weights, [](const Weight& weight) {
        return isTokenEmbedding(weight) && moduleOf(weight.name).ends_with("shared");
    });
    owner = owner != model.weights.end() ? owner : std::ranges::find_if(model.weights, isTokenEmbedding);
    if (owner == model.weights.end()) {
        return;
    }
    const Weight* embedding = owner->tiedTo.empty() ? &*owner : model.find(owner->tiedTo);
    const bool tiesHead = configTiesHead(model).value_or(true);
    for (Weight& weight : model.weights) {
        if (isTokenEmbedding(weight) || (tiesHead && weight.role == Role::Head)) {
            tieIfCopy(job, model, weight, embedding);
        } else if (tiesHead && weight.name.ends_with(".decoder.bias")) {
            // Heads of BERT's family keep their bias under two names.
            tieIfCopy(job, model, weight, model.find(moduleOf(moduleOf(weight.name)) + ".bias"));
        }
    }
}

bool canTie(Job& job, const Weight& copy, const Weight* owner) {
    return owner != nullptr && owner != &copy && owner->tiedTo.empty() && copy.tiedTo.empty() &&
           looksLikeCopy(job, copy, *owner);
}

void tieAsRecorded(Job& job, Model& model, const std::string& record) {
    const SortedJson owners = parseJsonObject<SortedJson>(record, model.container.path, "its record of ties");
    std::unordered_map<std::string_view, const Weight*> byName;
    for (const Weight& weight : model.weights) {
        byName.emplace(weight.name, &weight);
    }
    for (Weight& weight : model.weights) {
        const auto owner = byName.find(asText(member(owners, weight.name.c_str())));
        if (owner != byName.end() && canTie(job, weight, owner->second)) {
            weight.tiedTo = owner->second->id;
        }
    }
    // A weight's owner may itself have been tied since.
    for (Weight& weight : model.weights) {
        while (!weight.tiedTo.empty() && !byName.at(weight.tiedTo)->tiedTo.empty()) {
            weight.tiedTo = byName.at(weight.tiedTo)->tiedTo;
        }
    }
}

} // namespace

void tieIfCopy(Job& job, Model& model, Weight& copy, const Weight* owner) {
    if (!canTie(job, copy, owner)) {
        return;
    }
    for (Weight& weight : model.weights) {
        if (&weight == &copy || weight.tiedTo == copy.id) {
            weight.tiedTo = owner->id;
        }
    }
}

void markTies(Job& job, Model& model) {
    tieSharedStorage(model);
    if (model.hasConfig()) {
        tieByConfig(job, model);
    } else if (const auto record = model.container.metadata.find(tiesMetadataKey);
               record != model.container.metadata.end()) {
        tieAsRecorded(job, model, record->second);
    }
}

} // namespace ws
