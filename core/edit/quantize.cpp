#include "base/text.h"
#include "edit/fields.h"
#include "edit/steps.h"
#include "model/bnb4.h"
#include "model/bnb4_config.h"
#include "tensor/layout.h"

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

} // namespace

std::string QuantizeStep::summary() const {
    return "Quantize to NF4";
}

void QuantizeStep::validate() const {
    if (type != "nf4") {
        fail<UsageError>("'{}' is not a type that Weightscope quantizes to; use nf4.", type);
    }
}

void QuantizeStep::write(Json& object) const {
    object["type"] = type;
    writeSelection(object, selection);
}

void QuantizeStep::read(Fields& fields) {
    type = lowerCase(fields.text("type").value_or(""));
    selection = fields.selection();
}

void QuantizeStep::describe(Draft& draft) const {
    Model& model = draft.model;
    if (model.isAdapter) {
        failAt(model.container.path, "it is an adapter, which PEFT cannot load packed; quantize its base instead.");
    }
    for (Weight& weight : model.weights) {
        if (weight.packing && !weight.packing->isBnb4()) {
            draft.unpack(weight);
        }
    }
    const Model before = model;
    const auto onRequest = [&](const Weight& weight) { return canQuantize(model, weight); };
    const auto byDefault = [&](const Weight& weight) { return weight.role == Role::Linear && onRequest(weight); };
    for (const TieGroup& group : selectWeights(model, selection, byDefault, onRequest, draft.warnings)) {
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

} // namespace ws
