#include "edit/quantize/linear_layers.h"

#include "base/text.h"
#include "edit/quantize/unpacked.h"
#include "formats/stages.h"

namespace ws {
namespace {

/// `nn.MultiheadAttention` reads its weights itself, so no loader can put a packed layer in it.
bool isInMultiheadAttention(const Model& model, const Weight& weight) {
    constexpr std::string_view output = "out_proj.weight";
    const std::string& name = weight.name;
    return name.ends_with("in_proj_weight") ||
           (name.ends_with(output) &&
            model.find(name.substr(0, name.size() - output.size()) + "in_proj_weight") != nullptr);
}

std::string doubtAboutLoading(const Model& model) {
    if (model.modelType.empty()) {
        return "Its config has no model_type, and only transformers and vLLM load packed layers; a library such as "
               "timm cannot load this export.";
    }
    const LoadingQuirks& quirks = familyOf(model.modelType).loading;
    const bool namesLayers = std::ranges::any_of(model.weights, [&](const Weight& weight) {
        return weight.role == Role::Linear && !weight.packing && isInNumberedBlock(weight.name) &&
               isSwappable(model, weight);
    });
    return fmt::format(
        "The architecture '{}' is not one that Weightscope knows, so its linear layers were told by name; {}",
        model.modelType,
        namesLayers && !quirks.renamesAny()
            ? "if transformers renames those that stay whole, the export may load and compute wrongly, "
              "so compare its output with the original's."
            : "check that the export loads.");
}

} // namespace

bool isSwappable(const Model& model, const Weight& weight) {
    const std::string module = moduleOf(weight.name);
    const bool keptWhole = familyOf(model.modelType).loading.neverQuantizes(module) ||
                           !stageOf(model.container, weight.name).empty() ||
                           (model.hasConfig() && isInMultiheadAttention(model, weight));
    const bool isRouter = model.hasConfig() && (module.ends_with(".gate") || module.ends_with(".router"));
    return (weight.role == Role::Linear || weight.role == Role::Head) && weight.values->shape().size() == 2 &&
           isFloat(weight.values->dtype()) && weight.values->elements() > 0 && !keptWhole && !isRouter;
}

bool isExpert(const Model& model, const Weight& weight) {
    return model.hasConfig() && contains(weight.name, ".experts.");
}

std::vector<size_t> selectLayers(Draft& draft, const QuantizeStep& step, const WeightTest& canPack) {
    const auto byDefault = [&](const Weight& weight) { return weight.role == Role::Linear && canPack(weight); };
    std::vector<size_t> selected;
    for (const TieGroup& group : selectWeights(draft.model, step.selection, byDefault, canPack, draft.warnings)) {
        if (group.size() == 1) {
            selected.push_back(group.front());
        } else {
            draft.notes.push_back(fmt::format("'{}' is tied, which packing would undo, so it is left alone.",
                                              draft.model.weights[group.front()].name));
        }
    }
    return selected;
}

void finishPacking(Draft& draft, const QuantizeStep& step) {
    const Model& model = draft.model;
    if (std::ranges::none_of(model.weights,
                             [](const Weight& weight) { return weight.packing && weight.packing->encoder; })) {
        failAt(model.container.path,
               "no linear weight is left to quantize; check the selection, or keep the model as it is.");
    }
    std::vector<WeightTest> skips(step.selection.skip.size());
    std::ranges::transform(step.selection.skip, skips.begin(),
                           [&](const std::string& glob) { return namedBy(model, glob); });
    for (const Weight& weight : model.weights) {
        if (!weight.packing && isParameter(weight.role) && weight.tiedTo.empty() &&
            std::ranges::none_of(skips, [&](const WeightTest& test) { return test(weight); })) {
            requireFiniteValues(draft, weight);
        }
    }
    if (model.hasConfig() && model.family == nullptr) {
        draft.warnings.push_back(doubtAboutLoading(model));
    }
}

} // namespace ws
