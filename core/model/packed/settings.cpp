#include "model/packed/settings.h"

#include "model/config.h"

namespace ws {
namespace {

Json findQuantizationConfig(const Model& model, const Json& config) {
    if (const Json* mlx = member(config, "quantization");
        mlx != nullptr && mlx->contains("bits") && mlx->contains("group_size")) {
        Json own = *mlx;
        own.emplace("mode", "affine");
        return own;
    }
    for (const Json* holder : {&config, &textConfig(config)}) {
        for (const char* key : {"quantization_config", "compression_config"}) {
            if (const Json* found = member(*holder, key); found != nullptr && found->is_object()) {
                return *found;
            }
        }
    }
    for (const char* file : quantizationFileNames) {
        if (Json own = readConfig(model, file); own.contains("bits") || own.contains("w_bit")) {
            own.emplace("quant_method", own.contains("w_bit") ? "awq" : "gptq");
            return own;
        }
    }
    const auto recorded = model.container.metadata.find(quantizationMetadataKey);
    return recorded == model.container.metadata.end() || model.hasConfig()
               ? Json::object()
               : parseJsonObject<Json>(recorded->second, model.container.path, "its record of the quantization");
}

/// Layers may have settings of their own, at any depth.
void collectSizes(const Json& object, QuantizationSettings& settings) {
    for (const auto& [key, value] : object.items()) {
        const std::optional<int64_t> size = asSize(&value);
        const std::vector<int64_t> pair = asSizes(&value).value_or(std::vector<int64_t>());
        if (value.is_object() && !key.ends_with("activations")) {
            collectSizes(value, settings);
        } else if (size > 0 && isOneOf(key, {"group_size", "q_group_size"})) {
            settings.columnGroups.insert(size.value_or(1));
        } else if (size > 0 && size <= 8 && isOneOf(key, {"bits", "w_bit", "num_bits"})) {
            settings.bitWidths.insert(size.value_or(1));
        } else if (pair.size() == 2 && pair[0] > 0 && pair[1] > 0 &&
                   isOneOf(key, {"block_structure", "weight_block_size"})) {
            settings.rowGroups.insert(pair[0]);
            settings.columnGroups.insert(pair[1]);
        }
    }
}

std::string textOf(const Json& object, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
        if (const std::string text = asText(member(object, key)); !text.empty()) {
            return lowerCase(text);
        }
    }
    return "";
}

std::string foreignCompressedTensors(const Json& config) {
    const Json* sparsity = member(config, "sparsity_config");
    if (sparsity != nullptr && !isOneOf(textOf(*sparsity, {"format"}), {"", "dense"})) {
        return "compressed-tensors with sparse compression";
    }
    // The weights are then rotated, and right only beside rotations that the runtime applies.
    if (const Json* transforms = member(config, "transform_config"); transforms != nullptr && !transforms->empty()) {
        return "compressed-tensors with transforms";
    }
    std::vector<std::string> formats{textOf(config, {"format"})};
    if (const Json* groups = member(config, "config_groups"); groups != nullptr && groups->is_object()) {
        for (const Json& group : *groups) {
            formats.push_back(textOf(group, {"format"}));
        }
    }
    const auto other = std::ranges::find_if_not(formats, [](const std::string& format) {
        return isOneOf(format, {"", "dense", "pack-quantized", "int-quantized", "float-quantized", "naive-quantized",
                                "mixed-precision", "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized"});
    });
    return other == formats.end() ? "" : "compressed-tensors " + *other;
}

} // namespace

QuantizationSettings QuantizationSettings::of(const Model& model) {
    const Json config = readConfig(model);
    QuantizationSettings settings{findQuantizationConfig(model, config), {}};
    settings.method = textOf(settings.config, {"quant_method"});
    settings.method = settings.method.empty() && settings.config.contains("mode") ? "mlx" : settings.method;
    collectSizes(settings.config, settings);
    settings.namesMxfp8 = contains(lowerCase(settings.config.dump()), "mxfp8");
    for (const char* key : {"vocab_size", "hidden_size", "intermediate_size", "moe_intermediate_size"}) {
        settings.statedWidths.insert(asSize(member(textConfig(config), key)).value_or(0));
    }
    const ElementType* type = findElementType(&ElementType::name, textOf(config, {"dtype", "torch_dtype"}));
    settings.modelType = type != nullptr && isWideFloat(type->id) ? std::optional(type->id) : std::nullopt;
    return settings;
}

std::string QuantizationSettings::foreignMethod() const {
    if (method == "compressed-tensors") {
        return foreignCompressedTensors(config);
    }
    if (method == "gptq" || method == "awq") {
        const std::string layout = method == "gptq" ? textOf(config, {"checkpoint_format", "format"})
                                                    : textOf(config, {"version", "checkpoint_format", "format"});
        const bool isUsual = isOneOf(layout, {"", "gptq", "gptq_v2", "gemm"}) && textOf(config, {"rotation"}).empty() &&
                             !isTrue(member(config, "is_marlin_format"));
        return isUsual ? "" : fmt::format("{} in a special layout ({})", method, layout);
    }
    // Its other algorithms scale a layer's inputs too, or pack integers.
    if (const std::string algorithm = textOf(config, {"quant_algo"}); method == "modelopt") {
        const bool isKnown = isOneOf(
            algorithm, {"nvfp4", "w4a16_nvfp4", "fp8", "fp8_per_channel_per_token", "mxfp8", "mixed_precision"});
        return isKnown ? "" : "ModelOpt's " + algorithm;
    }
    return isOneOf(method, {"", "bitsandbytes", "fp8", "fbgemm_fp8", "mxfp4", "mlx", "torchao", "exl3"}) ? "" : method;
}

} // namespace ws
