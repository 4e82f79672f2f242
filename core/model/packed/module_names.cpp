#include "model/packed/module_names.h"

#include "base/text.h"
#include "model/packed/loading_facts.h"

namespace ws {
namespace {

std::string firstWordOf(const std::string& name) {
    return name.substr(0, name.find('.'));
}

/// The module that holds all the layers, such as "backbone". Empty if there is none, or if it is their list.
std::string holderOfLayers(const Model& model) {
    std::set<std::string> holders;
    for (const Weight& weight : model.weights) {
        if (weight.role == Role::Linear && weight.part.component == Component::Main && isInNumberedBlock(weight.name)) {
            const std::string first = firstWordOf(weight.name);
            holders.insert(parseSize(first) || parseSize(firstWordOf(weight.name.substr(first.size() + 1))) ? ""
                                                                                                            : first);
        }
    }
    return holders.size() == 1 ? *holders.begin() : "";
}

std::vector<std::string> possibleHeadsOf(const Model& model) {
    std::vector<std::string> ends;
    if (model.family != nullptr || !model.hasConfig() || model.find("lm_head.weight") != nullptr) {
        return ends;
    }
    for (const char* end :
         {"lm_head", "decoder", "embed_out", "output_projection", "proj_out", "vocab_projector", "lm_loss",
          "pred_layer.proj", "unembedding_projection", "ctc_head", "predictions.decoder", "lm_head.decoder"}) {
        if (std::ranges::none_of(model.weights, [&](const Weight& weight) {
                return weight.packing && moduleOf(weight.name).ends_with(end);
            })) {
            ends.emplace_back(end);
        }
    }
    return ends;
}

} // namespace

NamePrefixes::NamePrefixes(const Model& model) {
    const std::string base = asText(&familyOf(model.modelType).fact("/base"));
    std::set<std::string> usual{"model.", "transformer.", model.modelType + ".", base + "."};
    usual.erase(".");
    words_ = usual;
    words_.insert("language_model.");
    if (std::ranges::all_of(model.weights, [&](const Weight& weight) { return strip(weight.name) == weight.name; })) {
        added_ = usual;
    }
    if (std::ranges::any_of(model.weights, [](const Weight& weight) {
            return weight.part.component != Component::Main || contains(weight.name, "language_model.");
        })) {
        added_.insert({"model.", "language_model.", "model.language_model."});
    }
    // A description names its base. Without one, the names must show it.
    if (const std::string holder = model.family == nullptr ? holderOfLayers(model) : "";
        !holder.empty() && words_.insert(holder + ".").second) {
        for (const std::string& prefix : std::set(added_)) {
            added_.insert(prefix + holder + ".");
        }
    }
}

std::string NamePrefixes::strip(std::string name) const {
    for (size_t dot = name.find('.'); dot != std::string::npos && words_.contains(name.substr(0, dot + 1));
         dot = name.find('.')) {
        name.erase(0, dot + 1);
    }
    return name;
}

std::vector<std::string> NamePrefixes::variantsOf(const std::string& module) const {
    std::string bare = strip(module);
    // transformers takes this level out of a CLIP or SigLIP tower.
    if (const size_t at = bare.find(".vision_model."); at != std::string::npos) {
        bare.erase(at, std::string_view(".vision_model").size());
    }
    std::vector<std::string> variants{module, bare};
    for (const std::string& prefix : added_) {
        variants.push_back(prefix + bare);
    }
    std::set<std::string> seen;
    std::erase_if(variants, [&](const std::string& name) { return !seen.insert(name).second; });
    return variants;
}

WholeModules::WholeModules(const Model& model) : possibleHeads(possibleHeadsOf(model)) {
    const NamePrefixes prefixes(model);
    const LoadingFacts facts(model);
    std::set<std::string> withPacked;
    bool packsHead = false;
    for (const Weight& weight : model.weights) {
        if (weight.packing) {
            withPacked.insert(firstWordOf(prefixes.strip(weight.name)));
            packsHead = packsHead || weight.role == Role::Head;
        }
    }
    // The head may be tied and so absent, or have this name only in memory.
    const std::string& head = familyOf(model.modelType).headModule;
    for (const std::string& name : std::set<std::string>{head, "lm_head"}) {
        if (model.find(name + ".weight") == nullptr && !withPacked.contains(name) && (name == head || !packsHead)) {
            others.push_back(name);
        }
    }
    for (const Weight& weight : model.weights) {
        // In a family without a description, an embedding may be a linear layer with a misleading name.
        const bool mayBeLinear = weight.role == Role::Linear || weight.role == Role::Head ||
                                 (weight.role == Role::Embedding && model.family == nullptr);
        const std::string module = moduleOf(weight.name);
        if (!mayBeLinear || weight.packing || weight.isDropped || module.empty()) {
            continue;
        }
        const std::string top = firstWordOf(prefixes.strip(module));
        const bool isInTower = weight.part.component != Component::Main && !withPacked.contains(top);
        if (isInTower) {
            towers.insert(top);
        }
        (isInTower ? inTowers : others).push_back(module);
        if (renamed.empty() && weight.role == Role::Linear && facts.renames(isInTower ? top : module)) {
            renamed = module;
        }
    }
}

void failAsRenamed(const Model& model, const std::string& module, std::string_view advice) {
    failAt(model.container.path,
           "transformers renames '{}' on loading a '{}' model, so it cannot be told to treat that layer differently; "
           "{}.",
           module, model.modelType, advice);
}

} // namespace ws
