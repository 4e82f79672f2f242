#include "edit/evaluation_inputs.h"

#include "analysis/compare/run.h"
#include "edit/evaluated.h"
#include "formats/stores/stores.h"
#include "inference/evaluation/evaluate.h"

namespace ws {
namespace {

std::vector<Step> enabledSteps(const Recipe& recipe) {
    std::vector<Step> steps;
    std::ranges::copy_if(recipe.steps, std::back_inserter(steps), &Step::enabled);
    return steps;
}

} // namespace

bool EvaluationInputs::hasSteps() const {
    return std::ranges::any_of(recipe.steps, &Step::enabled);
}

Examples EvaluationInputs::readChosenExamples(Job& job) const {
    if (!exampleKind || examplesPath.empty()) {
        fail<UsageError>("Choose the {} to run the model on.",
                         exampleKind == ExampleKind::Texts ? "table of texts" : "folder of pictures");
    }
    job.beginStage("Reading the examples", 0);
    return readExamples(job, *exampleKind, examplesPath);
}

const char* EvaluationInputs::changeOfModelOrSettings(const EvaluationInputs& now) const {
    const auto fieldsOf = [](const RunSettings& each) {
        return std::tuple(each.device.kind, each.device.index, each.attention, each.context, each.precision);
    };
    return model != now.model                             ? "The model was reloaded"
           : fieldsOf(settings) != fieldsOf(now.settings) ? "The settings have changed"
                                                          : nullptr;
}

const char* EvaluationInputs::changeOfText(const EvaluationInputs& now) const {
    if (exampleKind) {
        return examplesPath != now.examplesPath ? "The examples have changed" : nullptr;
    }
    return text != now.text && *text != *now.text ? "The text has changed" : nullptr;
}

const char* EvaluationInputs::changeOfRecipe(const EvaluationInputs& now) const {
    const bool isSame = enabledSteps(recipe) == enabledSteps(now.recipe) && (target == now.target || !hasSteps());
    return isSame ? nullptr : "The recipe has changed";
}

const char* EvaluationInputs::changeOfOtherSide(const EvaluationInputs& now) const {
    return checkpoint != now.checkpoint ? "The other side has changed" : checkpoint ? nullptr : changeOfRecipe(now);
}

const char* firstChange(std::initializer_list<const char*> changes) {
    const auto* found = std::ranges::find_if(changes, [](const char* change) { return change != nullptr; });
    return found != changes.end() ? *found : nullptr;
}

OtherSide openOtherSide(Job& job, const EvaluationInputs& inputs, std::string_view text) {
    if (inputs.checkpoint) {
        if (inputs.checkpoint->empty()) {
            fail<UsageError>("Choose the checkpoint to compare with, or compare with the recipe.");
        }
        const ModelPtr other = openModel(job, modelOrLastStep(*inputs.checkpoint));
        if (!inputs.exampleKind) {
            requireSameTokens(job, *inputs.model, *other, text);
        }
        return {other, modelTitle(other->container.path), other->container.warnings};
    }
    if (!inputs.hasSteps()) {
        return {};
    }
    OtherSide side{std::make_shared<const Model>(
                       modelToEvaluate(job, *inputs.model, inputs.previewedRecipe(), inputs.settings.device).model),
                   "With the recipe"};
    if (const std::optional<std::string> warning = calibrationWarning(inputs.recipe, text);
        warning && !inputs.exampleKind) {
        side.warnings.push_back(*warning);
    }
    return side;
}

} // namespace ws
