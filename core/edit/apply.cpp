#include "edit/recipe.h"

#include "base/text.h"
#include "compute/backend.h"
#include "edit/loadability.h"
#include "edit/pipeline_edits.h"
#include "edit/prune/kept_masks.h"
#include "edit/quantize/llama_target.h"
#include "formats/gguf/tensor_scales.h"
#include "formats/local_paths.h"
#include "model/counts.h"
#include "model/packed/comfy.h"
#include "model/packed/quantization_config.h"
#include "model/packed/settings.h"
#include "model/translation/translation.h"
#include "model/wrappers.h"

#include <set>

namespace ws {
namespace {

void removeRepeats(std::vector<std::string>& lines) {
    std::set<std::string> seen;
    std::erase_if(lines, [&](const std::string& line) { return !seen.insert(line).second; });
}

void requireWhole(const Model& source) {
    if (source.isPartial()) {
        failAt(source.container.path, "it is only partly readable, so it cannot be edited or exported; mend it first.");
    }
    if (!source.container.exportRefusal.empty()) {
        failAt(source.container.path, "{}.", source.container.exportRefusal);
    }
    for (const Weight& weight : source.weights) {
        const bool isCopied = weight.packing && !source.foreignQuantization.empty();
        if (!weight.values->whyUnreadable().empty() && !isCopied) {
            fail("Nothing can be exported from {}", weight.values->whyUnreadable());
        }
    }
}

std::vector<std::string> layoutLosses(const Model& source, bool keepsMasks) {
    std::vector<std::string> losses;
    for (const auto& [kind, loss] :
         {std::pair{Encoding::Kind::Sparse, "Sparse layouts are not kept, so these are written dense"},
          {Encoding::Kind::Masked, "Pruning masks are applied, and what they hid is left out"}}) {
        std::vector<std::string> names;
        for (const Weight& weight : source.weights) {
            if (weight.encoding && weight.encoding->kind == kind) {
                names.push_back(weight.name);
            }
        }
        if (!names.empty() && (!keepsMasks || kind != Encoding::Kind::Masked)) {
            losses.push_back(fmt::format("{}: {}.", loss, listSome(names)));
        }
    }
    return losses;
}

/// A config can leave layers out of bitsandbytes' 4-bit scheme. For the others it is all or nothing.
void decodeWhatCannotStay(Draft& draft, const Model& source) {
    bool anyDecoded = !draft.decoded.empty();
    for (size_t index = 0; index < source.weights.size(); ++index) {
        const Weight& weight = draft.model.weights[index];
        anyDecoded = anyDecoded || (!weight.isDropped && source.weights[index].packing != weight.packing);
    }
    const bool anyForeign = std::ranges::any_of(
        source.weights, [](const Weight& weight) { return weight.packing && !weight.packing->isBnb4(); });
    if (!anyDecoded || !anyForeign) {
        return;
    }
    for (Weight& weight : draft.model.weights) {
        if (weight.packing && !weight.packing->encoder && !weight.packing->isBnb4()) {
            draft.unpack(weight);
        }
        weight.isDropped = weight.isDropped || (weight.role == Role::Buffer && isQuantizationSideData(weight.name));
    }
}

void trackPadding(const PadStep* pad, const Shape& before, const Shape& after, size_t index,
                  std::map<size_t, Unpadded>& unpadded) {
    if (pad == nullptr || before.size() != after.size()) {
        unpadded.erase(index);
        return;
    }
    Unpadded& box = unpadded.try_emplace(index, Unpadded{Shape(before.size()), before}).first->second;
    for (size_t dimension = 0; pad->first && dimension < before.size(); ++dimension) {
        box.first[dimension] += after[dimension] - before[dimension];
    }
}

void trackRemovals(Draft& draft, const std::vector<Weight>& before) {
    // A sum over the whole model, since dropping one name of a tie moves its parameters to another.
    int64_t lost = 0;
    for (size_t index = 0; index < before.size(); ++index) {
        const Weight& weight = draft.model.weights[index];
        lost += parametersIn(before[index]) - parametersIn(weight);
        if (const int64_t cut = before[index].values->elements() - weight.values->elements();
            cut > 0 && !weight.isDropped) {
            draft.removals.entries[index] += cut;
        }
    }
    for (size_t index = before.size(); index < draft.model.weights.size(); ++index) {
        lost -= parametersIn(draft.model.weights[index]);
    }
    draft.removals.parameters += std::max<int64_t>(lost, 0);
}

/// Returns the weights that it touched.
std::vector<size_t> describeStep(Draft& draft, const Step& step, const TargetFormat& target,
                                 std::map<size_t, Unpadded>& unpadded) {
    const Model& model = draft.model;
    if (!model.foreignQuantization.empty()) {
        failAt(model.container.path,
               "its weights are quantized as {}, which Weightscope does not decode; edit the unquantized model.",
               model.foreignQuantization);
    }
    const std::vector<Weight> before = model.weights;
    if (model.isOnlyComponents) {
        describeInPipeline(draft, step);
    } else {
        std::visit([&](const auto& edit) { edit.describe(draft); }, step.edit);
    }
    if (target.hasGgufLayout() && std::holds_alternative<CastStep>(step.edit)) {
        undoCastsOfSmallTensors(draft, before);
    }
    trackRemovals(draft, before);
    const auto stateOf = [](const Weight& weight) {
        return std::tuple(weight.isDropped ? Key() : weight.values->key(), std::string_view(weight.name),
                          weight.isDropped);
    };
    std::vector<size_t> touched;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        if (index >= before.size() || stateOf(before[index]) != stateOf(weight)) {
            touched.push_back(index);
        }
        if (index < before.size() && before[index].values->shape() != weight.values->shape()) {
            const auto* pad = std::get_if<PadStep>(&step.edit);
            trackPadding(pad, before[index].values->shape(), weight.values->shape(), index, unpadded);
            draft.fitsConfig = draft.fitsConfig && (pad == nullptr || !pad->dimension);
        }
        // An export copies a nested tensor's parts, and would lose the edit.
        if (weight.isNested() && !weight.isDropped && index < before.size() &&
            before[index].values->key() != weight.values->key()) {
            fail("'{}' is nested, so '{}' cannot edit it; skip it, or make it dense first.", weight.name,
                 step.summary());
        }
    }
    return touched;
}

using Touched = std::vector<std::vector<size_t>>;

/// Steps see a transformers model as it is, and only quantization sees GGUF's names and layout.
Touched describeForGguf(Draft& draft, const Model& source, const Recipe& recipe, const TargetFormat& target,
                        std::vector<std::string>& losses, std::map<size_t, Unpadded>& unpadded, ModelPtr& mmproj) {
    Touched touched(recipe.steps.size());
    std::vector<MetadataStep> metadataSteps;
    std::optional<size_t> quantization;
    for (size_t position = 0; position < touched.size(); ++position) {
        const Step& step = recipe.steps[position];
        if (!step.enabled) {
            continue;
        }
        const auto* metadata = std::get_if<MetadataStep>(&step.edit);
        if (metadata != nullptr) {
            metadataSteps.push_back(*metadata);
        }
        if (std::holds_alternative<QuantizeStep>(step.edit)) {
            quantization = position;
        } else if (metadata == nullptr || !metadata->file.empty()) {
            touched[position] = describeStep(draft, step, target, unpadded);
        }
    }
    std::erase_if(unpadded, [&](const auto& entry) { return draft.model.weights[entry.first].conv1d; });
    mmproj = splitOffMmproj(draft, recipe.quantization(), losses);
    fitToGguf(draft, source, metadataSteps, losses);
    if (quantization) {
        touched[*quantization] = describeStep(draft, recipe.steps[*quantization], target, unpadded);
    }
    keepGgmlBlocks(draft, source);
    return touched;
}

Touched describeSteps(Draft& draft, const Model& source, const Recipe& recipe, const TargetFormat& target,
                      std::map<size_t, Unpadded>& unpadded) {
    Touched touched(recipe.steps.size());
    std::ranges::transform(recipe.steps, touched.begin(), [&](const Step& step) {
        return step.enabled ? describeStep(draft, step, target, unpadded) : std::vector<size_t>();
    });
    decodeWhatCannotStay(draft, source);
    updateComfyTable(draft.model);
    // torchao's tensors in a pickle are always written decoded.
    const bool leavesTorchao =
        QuantizationSettings::of(source).method == "torchao" && source.container.format->holdsObjects;
    if (source.isOnlyComponents) {
        updateComponentConfigs(draft.model, source);
    } else if (!draft.decoded.empty() || recipe.quantizes() || leavesTorchao) {
        updateQuantizationConfig(draft.model);
    }
    return touched;
}

/// Decoded values include the scale that a GGUF keeps beside NVFP4's blocks, and llama.cpp would apply it again.
void dropAppliedScales(Model& model, const Model& source) {
    std::set<std::string> applied;
    for (size_t index = 0; index < source.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        const bool keepsBlocks = !weight.isDropped && weight.packing && !weight.packing->encoder;
        if (source.container.format->hasGgmlNames() && source.weights[index].typeName() == "nvfp4" && !keepsBlocks) {
            std::ranges::transform(ggufScaleLeaves, std::inserter(applied, applied.end()),
                                   [&](std::string_view leaf) { return siblingOf(weight.id, leaf); });
        }
    }
    for (Weight& weight : model.weights) {
        weight.isDropped = weight.isDropped || applied.contains(weight.id);
    }
}

void warnOfBrokenPatterns(Draft& draft, const Recipe& recipe) {
    bool hasPattern = false;
    for (const Step& step : recipe.steps) {
        const auto* prune = step.enabled ? std::get_if<PruneStep>(&step.edit) : nullptr;
        const auto* narrow = step.enabled ? std::get_if<NarrowStep>(&step.edit) : nullptr;
        hasPattern = hasPattern || (prune != nullptr && prune->hasPattern());
        if (hasPattern && narrow != nullptr &&
            (narrow->method == NarrowStep::Method::Mlp || narrow->method == NarrowStep::Method::Channels)) {
            draft.warnings.emplace_back("Removing channels breaks the N:M pattern of an earlier step; swap the two.");
        }
    }
}

/// Layout comes before blocking, so the steps see the weights as transformers has them.
void fitToTransformers(Draft& draft, const Model& source) {
    if (source.translation) {
        translate(draft.model);
        draft.notes = source.translation->notes;
    } else if (const std::string prefix = source.hasConfig() ? unwrap(draft.model) : ""; !prefix.empty()) {
        draft.notes.push_back(fmt::format("'{}' is taken off the names, so that transformers finds them.", prefix));
    }
}

/// Training cannot resume from a format that holds weights alone, and the state is often twice their size.
void leaveOutOptimizerState(Model& model, const TargetFormat& target) {
    const bool staysWhole = target.holdsCheckpoints || target.name == model.container.format->name;
    if (!staysWhole && std::ranges::any_of(model.weights, isParameter, &Weight::role)) {
        for (Weight& weight : model.weights) {
            weight.isDropped = weight.isDropped || weight.role == Role::Optimizer;
        }
    }
}

/// What comes before the steps, so that they have the last word.
void fitToTarget(Draft& draft, const Model& source, const TargetFormat& target, std::vector<std::string>& losses) {
    if (target.layout == TargetFormat::Layout::Transformers) {
        fitToTransformers(draft, source);
        if (source.translation) {
            losses.insert(losses.end(), source.translation->losses.begin(), source.translation->losses.end());
        }
    } else if (target.hasGgufLayout() && !isInGgufLayout(source)) {
        requireGgufSource(source);
        fitToTransformers(draft, source);
    }
    leaveOutOptimizerState(draft.model, target);
    if (target.isFolder()) {
        removeLocalPaths(draft.model.container);
    }
    if (source.isAdapter) {
        removeLocalPathsFromMetadata(draft.model.container);
    }
}

} // namespace

std::vector<std::string> EditedModel::valueWarnings(Job& job) const {
    std::vector<std::string> found;
    for (const ValueCheck& check : checks) {
        std::ranges::move(check(job), std::back_inserter(found));
    }
    return found;
}

std::string EditedModel::device() const {
    return backend->device();
}

EditedModel applyRecipe(Job& job, const Model& source, const Recipe& recipe, const BackendPtr& backend) {
    recipe.validate();
    const TargetFormat& target = formatOf(recipe.targetFor(source));
    requireWhole(source);
    Draft draft{job, source, backend};
    std::vector<std::string> losses = layoutLosses(source, recipe.keepsMasks);
    fitToTarget(draft, source, target, losses);
    std::map<size_t, Unpadded> unpadded;
    ModelPtr mmproj;
    Touched touched = target.hasGgufLayout() ? describeForGguf(draft, source, recipe, target, losses, unpadded, mmproj)
                                             : describeSteps(draft, source, recipe, target, unpadded);
    dropAppliedScales(draft.model, source);
    warnOfBrokenPatterns(draft, recipe);
    if (target.isFolder()) {
        warnIfIncomplete(draft, source);
    }
    if (!recipe.steps.empty()) {
        fitToMlx(draft);
    }
    removeRepeats(draft.decoded);
    if (!draft.decoded.empty()) {
        draft.warnings.push_back(fmt::format(
            "{} of the source will be decoded{}: {}.", countOf(std::ssize(draft.decoded), "quantized weight"),
            recipe.quantizes() ? ", and quantizing again adds to the error" : "", listSome(draft.decoded)));
    }
    if (recipe.keepsMasks) {
        keepMasks(draft, source);
    }
    removeRepeats(draft.notes);
    removeRepeats(draft.warnings);
    return {std::move(draft.model),    backend,
            std::move(draft.warnings), std::move(draft.notes),
            std::move(losses),         std::move(draft.checks),
            std::move(touched),        std::move(unpadded),
            std::move(draft.names),    std::move(draft.otherSources),
            std::move(draft.removals), draft.fitsConfig,
            recipe.inputs(),           std::move(mmproj)};
}

} // namespace ws
