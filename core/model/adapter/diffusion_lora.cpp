#include "model/adapter/diffusion_lora.h"

#include "model/adapter/adapter_names.h"
#include "model/config.h"
#include "tensor/layout.h"

#include <cmath>
#include <set>

namespace ws {
namespace {

constexpr const char* loraMetadataKey = "lora_adapter_metadata";
constexpr std::string_view denoiser = "denoiser";

using Prefixes = std::initializer_list<std::pair<std::string_view, std::string_view>>;

const Prefixes adapterPrefixes{{"lora_unet_", denoiser},
                               {"lora_transformer_", denoiser},
                               {"unet.", denoiser},
                               {"transformer.", denoiser},
                               {"diffusion_model.", denoiser},
                               {"lora_te_", "text_encoder"},
                               {"lora_te1_", "text_encoder"},
                               {"text_encoder.", "text_encoder"},
                               {"lora_te2_", "text_encoder_2"},
                               {"text_encoder_2.", "text_encoder_2"},
                               {"lora_te3_", "text_encoder_3"},
                               {"text_encoder_3.", "text_encoder_3"}};

/// In a checkpoint of one file.
const Prefixes singleFilePrefixes{{"model.diffusion_model.", denoiser},
                                  {"diffusion_model.", denoiser},
                                  {"cond_stage_model.transformer.", "text_encoder"},
                                  {"cond_stage_model.model.", "text_encoder"},
                                  {"conditioner.embedders.0.transformer.", "text_encoder"},
                                  {"conditioner.embedders.1.model.", "text_encoder_2"}};

/// The endings of the two factors.
constexpr std::array<std::array<std::string_view, 2>, 5> factorEndings{
    {{".lora_A.weight", ".lora_B.weight"},
     {".lora_down.weight", ".lora_up.weight"},
     {".lora.down.weight", ".lora.up.weight"},
     {".lora_linear_layer.down.weight", ".lora_linear_layer.up.weight"},
     {"_lora.down.weight", "_lora.up.weight"}}};

struct ModuleInPipeline {
    std::string_view component; ///< Empty if no prefix tells
    std::string prefix;
    std::string inner;

    static ModuleInPipeline of(const std::string& module, const Prefixes& prefixes) {
        for (const auto& [prefix, component] : prefixes) {
            if (module.starts_with(prefix)) {
                return {component, std::string(prefix), module.substr(prefix.size())};
            }
        }
        return {"", "", module};
    }

    /// As kohya spells it. transformers 5 has no "text_model", and attention processors are no longer modules.
    std::string flatName() const {
        std::string name = without(inner, ".processor");
        name += name.ends_with(".to_out") ? ".0" : "";
        std::ranges::replace(name, '.', '_');
        return without(name, "text_model_");
    }
};

/// diffusers' name for a module of Stability's UNet, which numbers all blocks in one row. `period` is how many of those
/// a resolution has.
std::string diffusersNameOf(const std::string& flat, int64_t period) {
    std::vector<std::string> words = split(flat, '_');
    const bool isMiddle = flat.starts_with("middle_block_");
    const bool isInput = flat.starts_with("input_blocks_");
    const size_t innerAt = isMiddle ? 3 : 4;
    if ((!isMiddle && !isInput && !flat.starts_with("output_blocks_")) || words.size() <= innerAt) {
        return flat;
    }
    const int64_t number = parseSize(words[2]).value_or(0) - (isInput ? 1 : 0);
    std::string inner = join({words.begin() + static_cast<int64_t>(innerAt), words.end()}, "_");
    const std::string block =
        isMiddle ? "mid_block" : fmt::format("{}_blocks_{}", isInput ? "down" : "up", number / period);
    if (isOneOf(inner, {"op", "conv"})) {
        return fmt::format("{}_{}samplers_0_conv", block, isInput ? "down" : "up");
    }
    for (const auto& [theirs, ours] : {std::pair{"in_layers_2", "conv1"},
                                       {"out_layers_3", "conv2"},
                                       {"emb_layers_1", "time_emb_proj"},
                                       {"skip_connection", "conv_shortcut"}}) {
        inner = inner == theirs ? ours : inner;
    }
    return fmt::format("{}_{}_{}_{}", block, words[innerAt - 1] == "1" ? "attentions" : "resnets",
                       isMiddle ? number / 2 : number % period, inner);
}

/// The base's modules, by component and flat name.
class PipelineIndex {
public:
    explicit PipelineIndex(const Model& base) {
        const std::string folder = (base.container.path / "").parent_path().filename().string();
        loneComponent_ = base.modelType.empty()       ? denoiser
                         : folder == "text_encoder_2" ? "text_encoder_2"
                         : folder == "text_encoder_3" ? "text_encoder_3"
                                                      : "text_encoder";
        for (const Weight& weight : base.weights) {
            const auto module = ModuleInPipeline::of(moduleOf(weight.name),
                                                     base.isOnlyComponents ? adapterPrefixes : singleFilePrefixes);
            if (lastPart(weight.name) == "weight" && (!module.component.empty() || !base.isOnlyComponents)) {
                modules_[module.component.empty() ? loneComponent_ : module.component][module.flatName()] = &weight;
            }
        }
        while (modules_.contains(denoiser) &&
               modules_.at(denoiser).contains(fmt::format("down_blocks_0_resnets_{}_conv1", period_ - 1))) {
            ++period_;
        }
    }

    std::string_view componentOf(const ModuleInPipeline& module) const {
        return module.component.empty() ? loneComponent_ : module.component;
    }
    bool hasComponentOf(const ModuleInPipeline& module) const { return modules_.contains(componentOf(module)); }

    const Weight* find(const ModuleInPipeline& module) const {
        const auto& modules = modules_.at(componentOf(module));
        auto found = modules.find(module.flatName());
        found = found != modules.end() ? found : modules.find(diffusersNameOf(module.flatName(), period_));
        return found != modules.end() ? found->second : nullptr;
    }

private:
    std::string_view loneComponent_;
    std::map<std::string_view, std::map<std::string, const Weight*>> modules_;
    int64_t period_ = 1;
};

struct Factors {
    std::array<TensorPtr, 2> both;
    TensorPtr alpha;
};

std::map<std::string, Factors> factorsIn(const Model& adapter) {
    std::map<std::string, Factors> modules;
    for (const Weight& weight : adapter.weights) {
        const std::string& name = weight.name;
        bool isKnown = lastPart(name) == "alpha" && weight.values->elements() == 1;
        if (isKnown) {
            modules[moduleOf(name)].alpha = weight.values;
        }
        for (size_t ending = 0; !isKnown && ending < 2 * factorEndings.size(); ++ending) {
            const std::string_view end = factorEndings.at(ending / 2).at(ending % 2);
            isKnown = name.ends_with(end) && isFloat(weight.values->dtype());
            if (isKnown) {
                modules[name.substr(0, name.size() - end.size())].both.at(ending % 2) = weight.values;
            }
        }
        if (!isKnown) {
            failAt(adapter.container.path,
                   "its tensor '{}' is no part of a plain LoRA; merge it with diffusers and open the result.", name);
        }
    }
    return modules;
}

/// diffusers may record PEFT's settings in the metadata, each key after the prefix of its component.
std::optional<LoraConfig> recordedConfig(const Model& adapter, const std::string& prefix) {
    const auto record = adapter.container.metadata.find(loraMetadataKey);
    const Json all =
        record == adapter.container.metadata.end()
            ? Json::object()
            : parseJsonObject<Json>(record->second, adapter.container.path, "its record of LoRA's settings");
    Json own = Json::object();
    for (const auto& [key, value] : all.items()) {
        if (key.starts_with(prefix)) {
            own[key.substr(prefix.size())] = value;
        }
    }
    if (own.empty()) {
        return std::nullopt;
    }
    own.emplace("peft_type", "LORA");
    return LoraConfig(adapter.container.path, own);
}

/// A convolution of one pixel and a linear layer are the same.
TensorPtr shapedFor(const Weight& weight, const TensorPtr& factor) {
    Shape shape = factor->shape();
    shape.resize(weight.values->shape().size(), 1);
    return shape.size() >= 2 && elementCount(shape) == factor->elements() ? reshaped(factor, shape) : factor;
}

} // namespace

bool isDiffusionFactorName(const std::string& name) {
    return contains(name, "down.weight") &&
           std::ranges::any_of(factorEndings, [&](const auto& endings) { return name.ends_with(endings[0]); });
}

bool isDiffusionLora(const Model& adapter) {
    return adapter.isAdapter && !adapter.container.sideFiles.contains(adapterConfigFileName) &&
           (adapter.container.metadata.contains(loraMetadataKey) ||
            std::ranges::any_of(adapter.weights, [](const Weight& weight) {
                return isDiffusionFactorName(weight.name) ||
                       !ModuleInPipeline::of(weight.name, adapterPrefixes).component.empty();
            }));
}

LoraContents diffusionContentsOf(Job& job, const Model& adapter, const Model& base,
                                 std::vector<std::string>& warnings) {
    const PipelineIndex index(base);
    const LoraConfig plain(adapter);
    std::map<std::string, std::optional<LoraConfig>> configs;
    std::set<std::string> absent;
    LoraContents contents;
    for (const auto& [name, factors] : factorsIn(adapter)) {
        const auto place = ModuleInPipeline::of(name, adapterPrefixes);
        if (!index.hasComponentOf(place)) {
            absent.emplace(place.component);
            continue;
        }
        LoraModule module{name, factors.both[0], factors.both[1], nullptr, nullptr};
        requireWholeModule(adapter, module, plain);
        const Weight* weight = index.find(place);
        if (weight == nullptr) {
            failAt(
                base.container.path,
                "it has no module for the adapter's '{}'; name the model that it was trained on, in the same layout.",
                name);
        }
        const int64_t rank = module.a->shape()[0];
        auto alpha = static_cast<double>(rank);
        if (factors.alpha) {
            readDoubles(factors.alpha->prepare(job), factors.alpha->dtype(), {0, 1}, &alpha);
        }
        if (!std::isfinite(alpha)) {
            failAt(adapter.container.path, "the alpha of its '{}' is not finite; save the adapter again.", name);
        }
        if (!configs.contains(place.prefix)) {
            configs.emplace(place.prefix, recordedConfig(adapter, place.prefix));
        }
        const std::optional<LoraConfig>& config = configs.at(place.prefix);
        contents.modules.push_back(
            {moduleOf(weight->name), shapedFor(*weight, module.a), shapedFor(*weight, module.b), nullptr, nullptr,
             false, config && !factors.alpha ? config->scaleOf(place.inner, rank) : alpha / static_cast<double>(rank)});
    }
    const std::string parts = listSome({absent.begin(), absent.end()});
    if (contents.modules.empty()) {
        failAt(base.container.path, "the adapter is for a pipeline's {}, and this is none; name the pipeline.", parts);
    }
    if (!absent.empty()) {
        warnings.push_back(fmt::format("The adapter's changes to the {} are left out, since the base has none; merge "
                                       "it into the whole pipeline to keep them.",
                                       parts));
    }
    return contents;
}

} // namespace ws
