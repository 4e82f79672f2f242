#include "memory/new_lora.h"

#include <set>

namespace ws {
namespace {

using Targets = std::vector<std::string>;

Targets defaultTargets(const std::string& type) {
    const Json& targets = familyOf(type).fact("/lora_targets");
    return targets.is_null() ? Targets() : targets.get<Targets>();
}

bool names(const std::string& target, std::string_view module) {
    return module.ends_with(target) &&
           (module.size() == target.size() || module[module.size() - target.size() - 1] == '.');
}

bool isLinear(const LoadedParameter& parameter) {
    return parameter.role == Role::Linear || parameter.role == Role::Head;
}

bool isAdaptable(const LoadedParameter& parameter) {
    return isLinear(parameter) || parameter.role == Role::Embedding || parameter.role == Role::Convolution;
}

/// "choose among …, or all-linear"
std::string adviceFor(const LoadedModel& loaded) {
    constexpr size_t mostListed = 12;
    std::set<std::string> leaves;
    for (const LoadedParameter& parameter : loaded.parameters) {
        if (isLinear(parameter) && !parameter.isExpert() && leaves.size() < mostListed) {
            leaves.emplace(lastPart(moduleOf(parameter.name)));
        }
    }
    return leaves.empty() ? "it has no linear layer to adapt"
                          : fmt::format("choose among {}", join({leaves.begin(), leaves.end()}, ", "));
}

/// PEFT matches every module, and fails on one that it cannot wrap, such as a norm or a whole block.
std::set<std::string> modulesNamedBy(const Model& model, const LoadedModel& loaded, LoraCount& count) {
    std::map<std::string, bool> adaptable;
    for (const LoadedParameter& parameter : loaded.parameters) {
        std::string module = moduleOf(parameter.name);
        adaptable[module] = adaptable[module] || isAdaptable(parameter);
        while (!(module = moduleOf(module)).empty() && adaptable.try_emplace(module, false).second) {
        }
    }
    std::set<std::string> chosen;
    for (const std::string& target : count.targets) {
        bool isUsed = false;
        for (const auto& [module, canAdapt] : adaptable) {
            if (!names(target, module)) {
                continue;
            }
            if (!canAdapt) {
                failAt(model.container.path,
                       "the LoRA target '{}' names '{}', which is no linear, embedding or convolution layer; {}.",
                       target, module, adviceFor(loaded));
            }
            chosen.insert(module);
            isUsed = true;
        }
        if (!isUsed) {
            count.unmatched.push_back(target);
        }
    }
    return chosen;
}

std::set<std::string> allLinearModules(const LoadedModel& loaded) {
    std::set<std::string> chosen;
    for (const LoadedParameter& parameter : loaded.parameters) {
        if (isLinear(parameter) && !parameter.isLanguageHead) {
            chosen.insert(moduleOf(parameter.name));
        }
    }
    return chosen;
}

void requireNoExperts(const Model& model, const LoadedModel& loaded, const std::set<std::string>& chosen) {
    const bool isMixture = std::ranges::any_of(loaded.parameters, &LoadedParameter::isExpert);
    for (const std::string& module : chosen) {
        if (isMixture && (contains(module, ".experts.") || module.ends_with("_exps") ||
                          isOneOf(lastPart(module), {"gate", "router", "ffn_gate_inp"}))) {
            failAt(model.container.path,
                   "the LoRA targets include '{}', and what PEFT makes of experts and routers depends on how "
                   "transformers fuses them; name the attention's layers instead.",
                   module);
        }
    }
}

void requirePlainBase(const Model& model) {
    if (model.isAdapter) {
        failAt(model.container.path, "it is an adapter already; plan its training, or a new LoRA on its base.");
    }
    if (!model.foreignQuantization.empty()) {
        failAt(model.container.path,
               "its quantization ({}) hides the shapes that a LoRA depends on; plan on the unquantized model.",
               model.foreignQuantization);
    }
}

std::vector<std::string> doubtsAbout(const Model& model, const LoadedModel& loaded, bool adaptsConvolutions) {
    std::vector<std::string> doubts;
    if (!model.countsAreExact()) {
        doubts.emplace_back("The LoRA count covers only the tensors that are here.");
    }
    if (ggufArchitectureOf(model).empty() && std::ranges::any_of(model.weights, [](const Weight& weight) {
            return weight.packing && !weight.packing->isBnb4() && weight.packing->type != "llm_int8";
        })) {
        doubts.emplace_back("\"All params\" is that of the unpacked model; PEFT counts this packing as it is stored.");
    }
    if (adaptsConvolutions) {
        doubts.emplace_back("The LoRA count takes convolutions to have no groups, which their shapes cannot tell.");
    }
    if (familyOf(model.modelType).loading.renamesAny()) {
        doubts.emplace_back("Targets are matched with the file's names, which transformers changes on loading.");
    }
    if (!model.hasConfig() && !model.translation) {
        doubts.emplace_back("Without a config, linear layers are told by their names, and a tied head is not seen.");
    }
    if (std::ranges::any_of(loaded.parameters, [](const LoadedParameter& parameter) {
            return (parameter.role == Role::Head && !parameter.isLanguageHead) || contains(parameter.name, "pooler.");
        })) {
        doubts.emplace_back("The LoRA count is for the file's layers and no task type. A class that drops the pooler, "
                            "or a task that trains a classifier in full, changes it.");
    }
    return doubts;
}

/// A takes the inputs down to the rank, and B takes that up to the outputs. Each divides as its side of the layer does.
void appendMatrices(LoadedModel& loaded, const LoadedParameter& base, int64_t rank) {
    Shape down = base.shape;
    down.front() = rank;
    Shape up(down.size(), 1);
    up[0] = base.shape[0];
    up[1] = rank;
    for (const bool isDown : {true, false}) {
        LoadedParameter matrix = base;
        matrix.name = siblingOf(base.name, isDown ? "lora_A" : "lora_B");
        matrix.shape = isDown ? down : up;
        matrix.floatType = DType::F32;
        matrix.bytes = checkedMul(matrix.elements(), bytesOf(DType::F32));
        matrix.groupSize = 0;
        matrix.trains = matrix.isAdapter = true;
        matrix.owner = loaded.parameters.size();
        matrix.split = isDown == (base.split == Split::Inputs) ? base.split : Split::Replicated;
        loaded.parameters.push_back(std::move(matrix));
    }
}

} // namespace

std::string LoraCount::summary() const {
    return fmt::format("LoRA of rank {} on {}: {}", rank, countOf(modules, "module"), join(targets, ", "));
}

std::string LoraCount::peftLine() const {
    return fmt::format("trainable params: {} || all params: {} || trainable%: {:.4f}", formatCount(trainable),
                       formatCount(total), 100 * static_cast<double>(trainable) / static_cast<double>(total));
}

LoraCount addLora(const Model& model, const LoraRequest& request, LoadedModel& loaded) {
    requirePlainBase(model);
    LoraCount count{request.rank, request.targets.empty() ? defaultTargets(model.modelType) : request.targets};
    if (count.targets.empty()) {
        failAt(model.container.path, "no default LoRA targets are known for {}; give all-linear, or {}.",
               model.modelType.empty() ? "a model without a config" : "'" + model.modelType + "'", adviceFor(loaded));
    }
    const bool takesAll = count.targets.size() == 1 && lowerCase(count.targets.front()) == "all-linear";
    const std::set<std::string> chosen = takesAll ? allLinearModules(loaded) : modulesNamedBy(model, loaded, count);
    if (chosen.empty()) {
        failAt(model.container.path, "no module's name ends in {}; {}.", listSome(count.targets), adviceFor(loaded));
    }
    requireNoExperts(model, loaded, chosen);
    const size_t baseCount = loaded.parameters.size();
    bool adaptsConvolutions = false;
    for (size_t index = 0; index < baseCount; ++index) {
        loaded.parameters[index].trains = false;
        if (const LoadedParameter base = loaded.parameters[index];
            isAdaptable(base) && base.shape.size() > 1 && chosen.contains(moduleOf(base.name))) {
            appendMatrices(loaded, base, request.rank);
            adaptsConvolutions = adaptsConvolutions || base.role == Role::Convolution;
            ++count.modules;
        }
    }
    for (size_t index = 0; index < loaded.parameters.size(); ++index) {
        const LoadedParameter& parameter = loaded.parameters[index];
        count.total = checkedAdd(count.total, parameter.owner == index ? parameter.elements() : 0);
        count.trainable += parameter.trains ? parameter.elements() : 0;
    }
    count.doubts = doubtsAbout(model, loaded, adaptsConvolutions);
    return count;
}

} // namespace ws
