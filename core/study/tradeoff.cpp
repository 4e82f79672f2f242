#include "study/tradeoff.h"

#include "base/system.h"
#include "export/forecast.h"
#include "inference/calibration/calibration.h"
#include "inference/engine/engine.h"
#include "model/counts.h"
#include "model/translation/tensor_table.h"

#include <cmath>

namespace ws {
namespace {

bool isCounted(const Weight& weight) {
    return !weight.isDropped && parametersIn(weight) > 0;
}

int64_t parametersOf(const Model& edited) {
    int64_t parameters = 0;
    for (const Weight& weight : edited.weights) {
        parameters += isCounted(weight) ? weight.values->elements() : 0;
    }
    return parameters;
}

} // namespace

std::vector<const QuantizationType*> distinctQuantizationTypes() {
    std::vector<const QuantizationType*> types;
    for (const Runtime* runtime : runtimes()) {
        for (const QuantizationType& type : runtime->types) {
            if (!type.about.empty() && !type.needsCalibration) {
                types.push_back(&type);
            }
        }
    }
    return types;
}

QuantizeStep withType(QuantizeStep step, const QuantizationType& type) {
    const QuantizationType* former = findQuantizationType(step.type);
    const Runtime& runtime = runtimeOf(type);
    step.type = type.name;
    if (former == nullptr || &runtimeOf(*former) != &runtime ||
        std::ranges::count(type.blockSizes, step.blockSize.value_or(0)) == 0) {
        step.blockSize.reset();
    }
    if (!type.isBnb4()) {
        step.doubleQuant = false;
        step.storage = DType::U8;
    }
    std::erase_if(step.tensorTypes, [allowed = runtime.tensorTypes()](const QuantizeStep::TensorType& own) {
        return std::ranges::count(allowed, own.type) == 0;
    });
    if (!runtime.needsGguf) {
        step.imatrix.clear();
    }
    if ((step.method == QuantizeStep::Method::Importance && !runtime.needsGguf) ||
        (step.method == QuantizeStep::Method::Nearest && step.needsCalibration())) {
        step.method.reset();
    }
    return step;
}

QuantizeStep bestQuantizeStep(Job& job, const Model& model) {
    QuantizeStep step;
    try {
        const Calibration calibration(job, model, {}, {});
        step.method =
            Engine::isInstalled(moduleFolder()) ? std::optional(QuantizeStep::Method::Feedback) : std::nullopt;
    } catch (const Error&) {
        step.method.reset();
    }
    return step;
}

Recipe withQuantization(Recipe recipe, const QuantizationType& type, QuantizeStep step) {
    if (const QuantizeStep* current = recipe.quantization()) {
        step = *current;
    } else if (!recipe.steps.empty() && std::holds_alternative<QuantizeStep>(recipe.steps.back().edit)) {
        step = std::get<QuantizeStep>(recipe.steps.back().edit);
    }
    std::erase_if(recipe.steps, [](const Step& each) { return std::holds_alternative<QuantizeStep>(each.edit); });
    recipe.steps.push_back({withType(step, type)});
    recipe.target = Target::Source;
    recipe.keepsMasks = false;
    return recipe;
}

std::string globWithin(const Recipe& recipe, const ExportPlan& plan, size_t weight) {
    const Model& model = plan.edited.model;
    if (std::ranges::none_of(recipe.steps, &Step::changesNames)) {
        return globFor(model.weights[weight].id);
    }
    const std::string& name = model.weights[weight].name;
    const std::string inTransformers = plan.format().hasGgufLayout() ? transformersNameOf(model.modelType, name) : "";
    return globFor(inTransformers.empty() ? name : inTransformers);
}

Cost costOf(Job& job, const Model& source, Recipe recipe, bool isEstimate) {
    // Calibrating for every type would take far too long, and changes no size.
    for (Step& step : recipe.steps) {
        if (auto* quantization = std::get_if<QuantizeStep>(&step.edit);
            quantization != nullptr && quantization->runsModel()) {
            quantization->method = QuantizeStep::Method::Feedback;
            quantization->effort = QuantizeStep::Effort::None;
        }
    }
    try {
        const ExportPlan plan = planExport(applyRecipe(job, source, recipe, cpuBackend()), recipe.targetFor(source));
        const Model& edited = plan.edited.model;
        std::optional<Outcome> outcome = isEstimate ? estimateOutcome(job, source, edited) : std::nullopt;
        if (!outcome) {
            outcome = previewExport(job, source, edited, Coverage::EditedWeights);
        }
        const auto parameters = static_cast<double>(std::max<int64_t>(parametersOf(edited), 1));
        return {{},
                plan.bytes(),
                bitsPerParameter(edited),
                std::sqrt(outcome->alteredTotal.squaredError / parameters),
                outcome->isEstimate};
    } catch (const FileChanged&) {
        throw;
    } catch (const Error& error) {
        return {error.what()};
    }
}

double bitsOf(const Weight& weight) {
    return bitsPerWeight(weight.writtenBytes(), weight.values->elements());
}

std::string typeWithFallBack(const Weight& weight) {
    return weight.writtenTypeName() + (weight.wantedType.empty() ? "" : ", not " + weight.wantedType);
}

double bitsPerParameter(const Model& edited) {
    int64_t bytes = 0;
    for (const Weight& weight : edited.weights) {
        bytes += isCounted(weight) ? weight.writtenBytes() : 0;
    }
    return bitsPerWeight(bytes, parametersOf(edited));
}

} // namespace ws
