#include "base/text.h"
#include "edit/quantization/types.h"
#include "model/bnb4.h"
#include "model/bnb4_config.h"
#include "tensor/layout.h"

#include <array>

namespace ws {
namespace {

/// Whether transformers holds the weight in a layer that bitsandbytes can replace.
bool canQuantize(const Model& model, const Weight& weight) {
    const std::string module = moduleOf(weight.name);
    const bool keptWhole = model.architecture != nullptr && !model.architecture->unquantizedModule.empty() &&
                           module.ends_with(fmt::format(".{}", model.architecture->unquantizedModule));
    // transformers fuses the experts of a mixture into plain parameters, and their router is one too.
    const bool inMixture = model.hasConfig() &&
                           (contains(module, ".experts.") || module.ends_with(".gate") || module.ends_with(".router"));
    return (weight.role == Role::Linear || weight.role == Role::Head) && weight.values->shape().size() == 2 &&
           isFloat(weight.values->dtype()) && weight.values->elements() > 0 && !keptWhole && !inMixture;
}

void pack(Draft& draft, Weight& weight) {
    draft.unpack(weight);
    if (weight.conv1d) {
        weight.values = transposed(weight.values);
        weight.reference = transposed(weight.reference);
    }
    packAsNf4(weight, draft.backend);
}

/// transformers matches its list of skipped modules loosely: skipping "classifier" also skips
/// "pre_classifier". Whatever it will skip must stay unpacked, or the model would not load.
void restoreLooseMatches(Draft& draft, const Model& before) {
    std::vector<std::string> restored;
    for (bool changed = draft.model.hasConfig(); changed;) {
        changed = false;
        const std::vector<std::string> skipped = unpackedModules(draft.model);
        for (size_t index = 0; index < before.weights.size(); ++index) {
            Weight& weight = draft.model.weights[index];
            if (weight.packing && weight.packing->encoder && skipListCovers(skipped, moduleOf(weight.name))) {
                weight = before.weights[index];
                draft.unpack(weight);
                restored.push_back(weight.name);
                changed = true;
            }
        }
    }
    if (!restored.empty()) {
        draft.notes.push_back(fmt::format(
            "Left unquantized, since transformers takes the name for a skipped module's: {}.", listSome(restored)));
    }
}

void requireOneScheme(const Model& model) {
    bool anyNew = false;
    for (const Weight& weight : model.weights) {
        anyNew = anyNew || (weight.packing && weight.packing->encoder);
        if (weight.packing && (weight.packing->type != "nf4" || weight.packing->storage != DType::U8)) {
            failAt(model.container.path,
                   "'{}' would stay packed another way, and a model has only one; quantize it too.", weight.name);
        }
    }
    if (!anyNew) {
        failAt(model.container.path,
               "no linear weight is left to quantize; check the selection, or keep the model as it is.");
    }
}

void quantize(Draft& draft, const QuantizeStep& step) {
    Model& model = draft.model;
    for (Weight& weight : model.weights) {
        if (weight.packing && !weight.packing->isBnb4()) {
            draft.unpack(weight);
        }
    }
    const Model before = model;
    const auto onRequest = [&](const Weight& weight) { return canQuantize(model, weight); };
    const auto byDefault = [&](const Weight& weight) { return weight.role == Role::Linear && onRequest(weight); };
    for (const TieGroup& group : selectWeights(model, step.selection, byDefault, onRequest, draft.warnings)) {
        if (group.size() == 1) {
            pack(draft, model.weights[group.front()]);
        } else {
            draft.notes.push_back(fmt::format("'{}' is tied, which packing would undo, so it is left alone.",
                                              model.weights[group.front()].name));
        }
    }
    restoreLooseMatches(draft, before);
    requireOneScheme(model);
    if (model.hasConfig() && model.architecture == nullptr) {
        draft.warnings.push_back(
            fmt::format("The architecture '{}' is not one that Weightscope knows, so its linear layers "
                        "were told by name; check that the export loads.",
                        model.modelType));
    }
}

constexpr std::array types{
    QuantizationType{
        .name = "nf4", .label = "NF4", .about = "The usual 4 bits for transformers and QLoRA.", .runsOnGpu = true},
};

} // namespace

const Runtime& bitsAndBytesRuntime() {
    static const Runtime runtime{
        "bitsandbytes", "transformers with bitsandbytes", false, types, [] { return std::vector<std::string_view>(); },
        quantize};
    return runtime;
}

} // namespace ws
