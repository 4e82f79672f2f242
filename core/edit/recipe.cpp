#include "edit/recipe.h"

#include "edit/quantize/llama_target.h"
#include "edit/quantize/types.h"
#include "model/translation/translation.h"

namespace ws {
namespace {

bool isQuantization(const Step& step) {
    return std::holds_alternative<QuantizeStep>(step.edit);
}

/// Whether the step goes by a transformers config, or by its names.
bool needsTransformers(const Step& step) {
    const auto* pad = std::get_if<PadStep>(&step.edit);
    return step.enabled && (isQuantization(step) || std::holds_alternative<NarrowStep>(step.edit) ||
                            std::holds_alternative<TrimVocabularyStep>(step.edit) ||
                            std::holds_alternative<DropLayersStep>(step.edit) ||
                            std::holds_alternative<MergeStep>(step.edit) || (pad != nullptr && !pad->dimension));
}

} // namespace

Selection* selectionOf(Edit& edit) {
    return std::visit(
        [](auto& step) -> Selection* {
            if constexpr (requires { step.selection; }) {
                return &step.selection;
            } else {
                return nullptr;
            }
        },
        edit);
}

std::string Step::summary() const {
    return std::visit([](const auto& step) { return step.summary(); }, edit);
}

const CalibrationSettings* Step::calibration() const {
    const auto settingsOf = [](const auto& own) -> const CalibrationSettings* {
        if constexpr (requires { own.calibration; }) {
            return own.runsModel() ? &own.calibration : nullptr;
        }
        return nullptr;
    };
    return enabled ? std::visit(settingsOf, edit) : nullptr;
}

std::vector<std::string*> Step::paths() {
    std::vector<std::string*> found;
    const auto addFrom = [&](auto& own) {
        if constexpr (requires { own.calibration; }) {
            found.insert(found.end(), {&own.calibration.text, &own.calibration.table, &own.calibration.images});
        }
        if constexpr (requires { own.text; }) {
            found.push_back(&own.text);
        }
        if constexpr (requires { own.imatrix; }) {
            found.push_back(&own.imatrix);
        }
        if constexpr (requires { own.adapter; }) {
            found.push_back(&own.adapter);
        }
    };
    std::visit(addFrom, edit);
    return found;
}

bool Step::changesNames() const {
    return renumbers() || (enabled && std::holds_alternative<RenameStep>(edit));
}

bool Step::renumbers() const {
    const auto* narrow = std::get_if<NarrowStep>(&edit);
    return enabled && (std::holds_alternative<DropLayersStep>(edit) ||
                       (narrow != nullptr && (narrow->method == NarrowStep::Method::Layers ||
                                              narrow->method == NarrowStep::Method::Experts)));
}

std::vector<std::string> Recipe::summaries() const {
    std::vector<std::string> lines;
    for (const Step& step : steps) {
        if (step.enabled) {
            lines.push_back(step.summary());
        }
    }
    return lines;
}

const QuantizeStep* Recipe::quantization() const {
    const auto found =
        std::ranges::find_if(steps, [](const Step& step) { return step.enabled && isQuantization(step); });
    return found != steps.end() ? &std::get<QuantizeStep>(found->edit) : nullptr;
}

Target Recipe::targetFor(const Model& source) const {
    if (const QuantizeStep* step = quantization()) {
        const QuantizationType& type = requireQuantizationType(step->type);
        const Runtime& runtime = runtimeOf(type);
        if (target != Target::Source && runtime.needsGguf != formatOf(target).hasGgufLayout()) {
            fail<UsageError>("{} is for {}; export {}.", type.label, runtime.loadedBy,
                             runtime.needsGguf ? "a file that ends in .gguf, or choose a type for another runtime"
                                               : "a folder, or choose a type for llama.cpp");
        }
        if (runtime.needsGguf) {
            return Target::Gguf;
        }
    }
    if (target != Target::Source && formatOf(target).hasGgufLayout() && keepsMasks) {
        fail<UsageError>("llama.cpp has no use for pruning masks; export a .pt or .safetensors file to keep them.");
    }
    const bool isTranslatable = source.translation && source.translation->refusal.empty();
    if (target == Target::Source && isTranslatable && std::ranges::any_of(steps, needsTransformers)) {
        return Target::Folder;
    }
    if (target == Target::Source && isInGgufLayout(source) && (keepsMasks || quantizes())) {
        return Target::Safetensors;
    }
    return resolved(target, source);
}

Target Recipe::suggestedTarget(const Model& source) const {
    // A step from a file may name any type, and planning reports that.
    if (quantizes() && findQuantizationType(quantization()->type) == nullptr) {
        return resolved(Target::Source, source);
    }
    const bool isGguf = isInGgufLayout(source);
    if (source.translation && !isGguf && !quantizes()) {
        return source.translation->refusal.empty() ? Target::Folder : Target::Safetensors;
    }
    return Recipe{steps, quantizes() || isGguf || keepsMasks ? Target::Source : target, keepsMasks}.targetFor(source);
}

std::vector<fs::path> Recipe::inputs() const {
    std::vector<fs::path> paths;
    for (Step step : steps) {
        std::ranges::transform(step.paths(), std::back_inserter(paths), [](const std::string* path) { return *path; });
    }
    std::erase(paths, fs::path());
    return paths;
}

void Recipe::validate() const {
    bool quantized = false;
    for (const Step& step : steps) {
        if (!step.enabled) {
            continue;
        }
        std::visit([](const auto& edit) { edit.validate(); }, step.edit);
        if (quantized) {
            fail<UsageError>("Quantization must be the last step; move '{}' before it, or remove it.", step.summary());
        }
        quantized = isQuantization(step);
    }
    if (quantized && keepsMasks) {
        fail<UsageError>("A quantized weight cannot keep its mask; export the masks or quantize, but not both.");
    }
}

size_t Recipe::positionFor(const Edit& edit) const {
    const auto position =
        std::holds_alternative<QuantizeStep>(edit) ? steps.end() : std::ranges::find_if(steps, isQuantization);
    return static_cast<size_t>(position - steps.begin());
}

} // namespace ws
