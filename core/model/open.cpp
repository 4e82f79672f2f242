#include "formats/open.h"

#include "base/text.h"
#include "model/bnb4.h"
#include "model/classify.h"
#include "model/config.h"
#include "model/ties.h"

namespace ws {
namespace {

std::string findForeignQuantization(const Model& model, const Json& config) {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 6> telltales{{
        {".SCB", "LLM.int8"},
        {".qweight", "GPTQ or AWQ"},
        {".weight_packed", "compressed-tensors"},
        {".weight_scale", "scaled 8-bit"},
        {".weight_scale_inv", "block-scaled fp8"},
        {".weight.absmax", "bitsandbytes 4-bit without its state"},
    }};
    for (const Weight& weight : model.weights) {
        for (const auto& [suffix, scheme] : telltales) {
            if (weight.name.ends_with(suffix)) {
                return std::string(scheme);
            }
        }
    }
    const Json* quantization = member(config, "quantization_config");
    if (quantization == nullptr || !quantization->is_object()) {
        return "";
    }
    // A config may still name a quantization whose weights were since decoded.
    const bool hasCodes = std::ranges::any_of(model.weights, [](const Weight& weight) {
        return !weight.packing && weight.values->dtype() == DType::U8 && weight.name.ends_with(".weight");
    });
    std::string method = asText(member(*quantization, "quant_method"));
    if (method.empty() || method == "bitsandbytes") {
        return hasCodes ? "bitsandbytes 4-bit without its state" : "";
    }
    return method;
}

void warnOfInexactCounts(Model& model) {
    Container& container = model.container;
    if (!model.foreignQuantization.empty()) {
        container.warnings.push_back(fmt::format("The model is quantized as {}, which Weightscope does not decode: "
                                                 "shapes, values and counts are those stored.",
                                                 model.foreignQuantization));
    }
    if (!container.unreadable.empty()) {
        container.warnings.push_back(
            fmt::format("The counts are partial: sparse, nested, quantized and subclassed tensors are not read ({}).",
                        listSome(container.unreadable)));
    }
}

} // namespace

ModelPtr openModel(Job& job, const fs::path& path) {
    Checkpoint checkpoint = openCheckpoint(path);
    Model model;
    model.container = std::move(checkpoint.container);
    model.weights = takeBnb4Weights(job, checkpoint.tensors, model.container);
    for (StoredTensor& tensor : checkpoint.tensors) {
        model.weights.push_back(
            {tensor.name, tensor.name, roleOf(tensor), tensor.values, tensor.values, nullptr, tensor.requiresGrad});
    }
    if (model.weights.empty() && model.container.unreadable.empty()) {
        failAt(path, "it holds no tensors{}; open a file with a model's weights.",
               model.container.warnings.empty() ? "" : " (" + join(model.container.warnings, " ") + ")");
    }
    std::ranges::sort(model.weights, naturalLess, &Weight::name);

    // The config is kept as it was on opening, since the roles and ties below depend on it.
    if (const auto side = model.container.sideFiles.find(configFileName); side != model.container.sideFiles.end()) {
        side->second.text = readTextFile(side->second.source);
    }
    const Json config = readConfig(model);
    refineRoles(model, config);
    identifyArchitecture(model, config);
    markTies(job, model);
    model.foreignQuantization = findForeignQuantization(model, config);
    warnOfInexactCounts(model);
    return std::make_shared<const Model>(std::move(model));
}

} // namespace ws
