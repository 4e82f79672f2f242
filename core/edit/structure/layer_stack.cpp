#include "edit/structure/layer_stack.h"

#include "model/config.h"

namespace ws {
namespace {

constexpr LayerLayout likeBert(std::string_view modelType) {
    return {.modelType = modelType,
            .list = "encoder.layer",
            .expanding = {"intermediate.dense"},
            .contracting = "output.dense"};
}

// tests/reference/test_structure.py checks each row against transformers.
constexpr std::array table{
    LayerLayout{.modelType = "llama"},
    LayerLayout{.modelType = "mistral"},
    LayerLayout{.modelType = "qwen2", .fullAttentionLayers = 28},
    LayerLayout{.modelType = "qwen3", .fullAttentionLayers = 28},
    LayerLayout{.modelType = "gpt2",
                .list = "h",
                .expanding = {"mlp.c_fc"},
                .contracting = "mlp.c_proj",
                .depthKey = "n_layer",
                .widthKey = "n_inner"},
    likeBert("bert"),
    likeBert("roberta"),
    likeBert("xlm-roberta"),
    likeBert("vit"),
    // The names that transformers gives a ViT in memory, and so those of its `state_dict()`.
    LayerLayout{.modelType = "vit", .expanding = {"mlp.fc1"}, .contracting = "mlp.fc2"},
};

std::string knownTypes() {
    std::vector<std::string> types;
    for (const LayerLayout& layout : table) {
        if (types.empty() || types.back() != layout.modelType) {
            types.emplace_back(layout.modelType);
        }
    }
    return join(types, ", ");
}

void requireKnownArchitecture(const Model& model, std::string_view action) {
    const fs::path& path = model.container.path;
    if (model.isAdapter) {
        failAt(path, "Weightscope cannot {} of an adapter; merge it into its base first.", action);
    }
    if (!model.hasConfig()) {
        failAt(path, "Weightscope cannot {} without a config.json to rewrite; {}.", action,
               model.translation ? "export it as a transformers folder, which has one" : "open the model's folder");
    }
    if (std::ranges::find(table, model.modelType, &LayerLayout::modelType) == table.end()) {
        failAt(path, "Weightscope cannot {} of the architecture '{}', only of {}; pruning takes any architecture.",
               action, model.modelType, knownTypes());
    }
}

std::set<std::string> prefixesOf(const Model& model, const LayerLayout& layout) {
    const std::string list = fmt::format(".{}.", layout.list);
    std::set<std::string> prefixes;
    for (const Weight& weight : model.weights) {
        const size_t at = ("." + weight.name).find(list);
        if (at != std::string::npos && isParameter(weight.role) && !weight.isDropped) {
            prefixes.insert(weight.name.substr(0, at + list.size() - 1));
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

void requireConfigAgrees(const Model& model, const LayerStack& stack) {
    const Json config = readConfig(model);
    if (const Json* depth = member(config, stack.layout->depthKey);
        depth != nullptr && asSize(depth) != std::ssize(stack.layers)) {
        failAt(model.container.path, "it has {}, and its config's {} is {}; mend the config first.",
               countOf(std::ssize(stack.layers), "layer"), stack.layout->depthKey, depth->dump());
    }
    if (const Json* own = member(config, "per_layer_config"); own != nullptr && !own->empty()) {
        failAt(model.container.path, "its layers have settings of their own in per_layer_config, which Weightscope "
                                     "cannot rewrite; prune by magnitude instead.");
    }
}

} // namespace

LayerStack findLayerStack(const Model& model, std::string_view action) {
    requireKnownArchitecture(model, action);
    for (const LayerLayout& layout : table) {
        const auto prefixes = layout.modelType == model.modelType ? prefixesOf(model, layout) : std::set<std::string>();
        if (prefixes.size() > 1) {
            failAt(model.container.path, "it has several stacks of layers ({}) and one config; drop all but one first.",
                   listSome({prefixes.begin(), prefixes.end()}));
        }
        if (!prefixes.empty()) {
            LayerStack stack{&layout, *prefixes.begin(), layersUnder(model, *prefixes.begin())};
            requireConfigAgrees(model, stack);
            return stack;
        }
    }
    failAt(model.container.path, "its layers lack the names that they have in a {} model; rename them first.",
           model.modelType);
}

void warnOfTrainingState(Draft& draft) {
    if (std::ranges::any_of(draft.model.weights, [](const Weight& weight) {
            return !weight.isDropped && (weight.role == Role::Optimizer || weight.role == Role::Ema);
        })) {
        draft.warnings.emplace_back("The optimizer's state and any averaged copy are left as they are, and no longer "
                                    "fit the model; drop them first.");
    }
}

} // namespace ws
