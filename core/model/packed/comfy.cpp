#include "model/packed/comfy.h"

namespace ws {
namespace {

constexpr const char* comfyTableKey = "_quantization_metadata";

SortedJson comfyTableOf(const Container& container) {
    const auto text = container.metadata.find(comfyTableKey);
    return text == container.metadata.end()
               ? SortedJson()
               : parseJsonObject<SortedJson>(text->second, container.path, "its _quantization_metadata");
}

/// The table's key for a weight, or empty. One of the two may lack the other's prefix, such as
/// "model.diffusion_model.".
std::string keyInTable(const SortedJson& layers, const std::string& weight) {
    const std::string module = lastPart(weight) == "weight" ? moduleOf(weight) : "";
    for (size_t start = 0; start < module.size(); start = std::min(module.find('.', start), module.size()) + 1) {
        if (layers.contains(module.substr(start))) {
            return module.substr(start);
        }
    }
    const std::string longer = "model.diffusion_model." + module;
    return layers.contains(longer) ? longer : "";
}

bool isStoredAs(const std::string& format, DType dtype) {
    if (dtype == DType::I8) {
        return isOneOf(format, {"", "int8_tensorwise", "convrot_w4a4", "asym_w4a8_int8"});
    }
    return format.empty() || (dtype == DType::U8 && format == "nvfp4") ||
           (dtype == DType::F8E4M3 && format == "mxfp8") || (format == elementType(dtype).name && isFloat(dtype));
}

ComfyLayer layerDescribedBy(SortedJson description, DType dtype) {
    if (description.is_string()) {
        description = SortedJson{{"format", description}};
    }
    if (!description.is_object()) {
        return {0, "a ComfyUI layer whose description is not valid"};
    }
    if (const SortedJson* inner = member(description, "params"); inner != nullptr && inner->is_object()) {
        description.update(SortedJson(*inner));
        description.erase("params");
    }
    const std::string format = asText(member(description, "format"));
    const auto foreign = [&](std::string_view detail) {
        return ComfyLayer{0, fmt::format("ComfyUI's {}{}", format.empty() ? elementType(dtype).name : format, detail)};
    };
    if (!isStoredAs(format, dtype)) {
        return foreign("");
    }
    for (const auto& [key, value] : description.items()) {
        const bool isKnown =
            isOneOf(key, {"format", "convrot_groupsize", "per_row", "orig_dtype", "full_precision_matrix_mult",
                          "linear_dtype", "group_size", "quant_group_size"}) ||
            (key == "convrot" && value == true && dtype == DType::I8);
        if (!isKnown && value != false && !value.is_null()) {
            return foreign(fmt::format(" with '{}'", key));
        }
    }
    if (!isTrue(member(description, "convrot")) && !contains(format, "w4a")) {
        return {.format = format};
    }
    constexpr int64_t usualGroup = 256;
    const SortedJson* group = member(description, "convrot_groupsize");
    const int64_t size = group != nullptr ? asSize(group).value_or(0) : usualGroup;
    return size > 0 ? ComfyLayer{size, "", format} : foreign(" with a convrot_groupsize that is no size");
}

/// Not an object if it holds no JSON.
SortedJson descriptionIn(Job& job, const Tensor& tensor, const fs::path& path) {
    constexpr int64_t longest = 1 << 16;
    if (tensor.dtype() != DType::U8 || tensor.bytes() > longest) {
        return {};
    }
    const std::string text = readAll(job, tensor);
    try {
        return parseJsonObject<SortedJson>(text, path);
    } catch (const Error&) {
        return {};
    }
}

} // namespace

std::map<std::string, ComfyLayer> readComfyLayers(Job& job, const TensorPool& pool, const Container& container) {
    const SortedJson table = comfyTableOf(container);
    if (table.is_null() && !pool.hasEnding("comfy_quant")) {
        return {};
    }
    const SortedJson* listed = member(table, "layers");
    std::map<std::string, ComfyLayer> layers;
    for (const StoredTensor& tensor : pool.tensors()) {
        if (!tensor.values || lastPart(tensor.name) != "weight") {
            continue;
        }
        const DType dtype = tensor.values->dtype();
        const std::string key = listed != nullptr ? keyInTable(*listed, tensor.name) : "";
        // ComfyUI lets the table win.
        if (listed != nullptr && !key.empty()) {
            layers.emplace(tensor.name, layerDescribedBy(listed->at(key), dtype));
        } else if (const Tensor* own = pool.find(siblingOf(tensor.name, "comfy_quant"))) {
            layers.emplace(tensor.name, layerDescribedBy(descriptionIn(job, *own, container.path), dtype));
        } else if (!table.is_null() && dtype == DType::I8) {
            layers.emplace(tensor.name, ComfyLayer{0, "int8 that its _quantization_metadata does not describe"});
        }
    }
    return layers;
}

void updateComfyTable(Model& model) {
    SortedJson table = comfyTableOf(model.container);
    const SortedJson* listed = member(table, "layers");
    // No step edits a model whose quantization is not understood.
    if (listed == nullptr || !model.foreignQuantization.empty()) {
        return;
    }
    SortedJson kept = SortedJson::object();
    for (const Weight& weight : model.weights) {
        const std::string key = keyInTable(*listed, weight.id);
        if (!key.empty() && weight.packing && !weight.packing->encoder && !weight.isDropped) {
            kept[weight.name == weight.id ? key : moduleOf(weight.name)] = listed->at(key);
        }
    }
    if (kept.empty()) {
        model.container.metadata.erase(comfyTableKey);
    } else if (kept != *listed) {
        table["layers"] = std::move(kept);
        model.container.metadata[comfyTableKey] = table.dump();
    }
}

} // namespace ws
