#include "edit/structure/layer_stack.h"

#include "model/config.h"

namespace ws {
namespace {

std::set<std::string> prefixesOf(const Model& model, const Family& family, Stack stack) {
    std::set<std::string> prefixes;
    for (const Weight& weight : model.weights) {
        if (!isParameter(weight.role) || weight.isDropped || weight.part.component != Component::Main) {
            continue;
        }
        if (const std::optional<TensorMatch> match = family.match(weight.name); match && match->row->stack == stack) {
            prefixes.insert(weight.name.substr(0, match->layerNumberAt));
        }
    }
    return prefixes;
}

std::vector<LayerStack::Layer> layersUnder(const Model& model, const std::string& prefix) {
    std::map<int64_t, LayerStack::Layer> numbered;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const std::string& name = model.weights[index].name;
        if (model.weights[index].isDropped || !name.starts_with(prefix)) {
            continue;
        }
        const size_t dot = name.find('.', prefix.size());
        const std::optional<int64_t> number = parseSize(name.substr(prefix.size(), dot - prefix.size()));
        if (!number || dot == std::string::npos || !numbered[*number].emplace(name.substr(dot + 1), index).second) {
            failAt(model.container.path, "'{}' is among the layers and belongs to none; drop it first.", name);
        }
    }
    std::vector<LayerStack::Layer> layers;
    for (auto& [number, layer] : numbered) {
        if (number != std::ssize(layers)) {
            failAt(model.container.path, "it has no '{}{}'; start from the whole model.", prefix, layers.size());
        }
        layers.push_back(std::move(layer));
    }
    return layers;
}

} // namespace

Architecture requireArchitecture(const Model& model, std::string_view action) {
    const fs::path& path = model.container.path;
    if (model.isAdapter) {
        failAt(path, "Weightscope cannot {} of an adapter; merge it into its base first.", action);
    }
    if (!model.hasConfig()) {
        failAt(path, "Weightscope cannot {} without a config.json to rewrite; {}.", action,
               model.translation ? "export it as a transformers folder, which has one" : "open the model's folder");
    }
    std::optional<Architecture> architecture = Architecture::of(readConfig(model));
    if (!architecture || architecture->family().fact("/layer_list").is_null()) {
        failAt(path,
               "Weightscope cannot {} of the architecture '{}', which it has no description of the layers of; pruning "
               "by magnitude takes any architecture.",
               action, model.modelType);
    }
    if (const Json* own = member(architecture->config(), "per_layer_config");
        own != nullptr && !own->empty() && !architecture->family().fact("/per_layer").contains("per_layer_config")) {
        failAt(path, "its layers have settings of their own in per_layer_config, which Weightscope cannot rewrite; "
                     "prune by magnitude instead.");
    }
    return std::move(*architecture);
}

LayerStack findLayerStack(const Model& model, const Architecture& architecture, Stack stack) {
    const fs::path& path = model.container.path;
    const std::set<std::string> prefixes = prefixesOf(model, architecture.family(), stack);
    if (prefixes.empty()) {
        failAt(path, "its layers lack the names that they have in a {} model; rename them first.", model.modelType);
    }
    if (prefixes.size() > 1) {
        failAt(path, "it has several stacks of layers ({}) and one config; drop all but one first.",
               listSome({prefixes.begin(), prefixes.end()}));
    }
    LayerStack found{*prefixes.begin(), layersUnder(model, *prefixes.begin())};
    while (model.weights[found.layers.back().begin()->second].part.component == Component::Draft) {
        found.drafts.insert(found.drafts.begin(), std::move(found.layers.back()));
        found.layers.pop_back();
    }
    const std::string axis = stack == Stack::Encoder ? "encoder_layers" : "layers";
    if (const Json depth = architecture.value(axis); depth != found.layers.size()) {
        failAt(path, "it has {}, and its config's {} is {}; mend the config first.",
               countOf(std::ssize(found.layers), "layer"), architecture.keyOf(axis), depth.dump());
    }
    return found;
}

void dropTrainingState(Draft& draft) {
    bool dropsAny = false;
    for (size_t index = 0; index < draft.model.weights.size(); ++index) {
        const Weight& weight = draft.model.weights[index];
        if (!weight.isDropped && (weight.role == Role::Optimizer || weight.role == Role::Ema)) {
            draft.names.drop(draft.model, index);
            dropsAny = true;
        }
    }
    if (dropsAny) {
        draft.notes.emplace_back(
            "The optimizer's state and any averaged copy no longer fit the model, and are left out.");
    }
}

} // namespace ws
