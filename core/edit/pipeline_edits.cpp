#include "edit/pipeline_edits.h"

#include "model/components.h"
#include "model/packed/quantization_config.h"

namespace ws {
namespace {

/// With only the globs that match some weight of the component.
QuantizeStep limitedTo(const Model& component, QuantizeStep step) {
    const auto missesAll = [&](const std::string& glob) {
        return std::ranges::none_of(component.weights, namedBy(component, glob));
    };
    std::erase_if(step.selection.only, missesAll);
    std::erase_if(step.selection.skip, missesAll);
    std::erase_if(step.tensorTypes, [&](const QuantizeStep::TensorType& own) { return missesAll(own.glob); });
    return step;
}

void quantizeComponents(Draft& draft, const QuantizeStep& step) {
    std::vector<std::string> packed;
    for (const std::string& folder : draft.model.container.components) {
        auto [model, positions] = componentAlone(draft.model, folder);
        const QuantizeStep own = limitedTo(model, step);
        // Only transformers has a model_type, and only it loads packed layers. A safety checker reads its weights
        // itself.
        const bool isChosen = step.selection.only.empty() ? !model.modelType.empty() && folder != "safety_checker"
                                                          : !own.selection.only.empty();
        if (!isChosen) {
            continue;
        }
        if (model.modelType.empty()) {
            failAt(model.container.path, "its library would not load packed layers; cast it to f16 or bf16 instead.");
        }
        Draft inner{draft.job, std::move(model), draft.backend};
        own.describe(inner);
        replaceComponent(draft.model, folder, inner.model, positions);
        std::ranges::move(inner.warnings, std::back_inserter(draft.warnings));
        std::ranges::move(inner.notes, std::back_inserter(draft.notes));
        std::ranges::move(inner.decoded, std::back_inserter(draft.decoded));
        std::ranges::move(inner.checks, std::back_inserter(draft.checks));
        packed.push_back(folder);
    }
    if (packed.empty()) {
        failAt(draft.model.container.path, "no component of transformers is selected, and only those load packed "
                                           "layers; cast the others to f16 or bf16.");
    }
    draft.notes.push_back(fmt::format("Of the pipeline, these are quantized: {}.", join(packed, ", ")));
}

} // namespace

void describeInPipeline(Draft& draft, const Step& step) {
    const auto* pad = std::get_if<PadStep>(&step.edit);
    if (std::holds_alternative<NarrowStep>(step.edit) || std::holds_alternative<DropLayersStep>(step.edit) ||
        std::holds_alternative<TrimVocabularyStep>(step.edit) || (pad != nullptr && !pad->dimension)) {
        failAt(draft.model.container.path,
               "it is a pipeline, and '{}' changes the sizes of one model; open the folder of a component ({}).",
               step.summary(), listSome(draft.model.container.components));
    }
    if (const auto* quantize = std::get_if<QuantizeStep>(&step.edit)) {
        quantizeComponents(draft, *quantize);
    } else {
        std::visit([&](const auto& edit) { edit.describe(draft); }, step.edit);
    }
}

void updateComponentConfigs(Model& pipeline, const Model& source) {
    for (const std::string& folder : pipeline.container.components) {
        auto [model, positions] = componentAlone(pipeline, folder);
        if (std::ranges::any_of(positions, [&](size_t position) {
                return position >= source.weights.size() ||
                       pipeline.weights[position].packing != source.weights[position].packing ||
                       source.weights[position].encoding;
            })) {
            updateQuantizationConfig(model);
            replaceComponent(pipeline, folder, model, positions);
        }
    }
}

} // namespace ws
