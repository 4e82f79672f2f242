#pragma once

#include "edit/recipe.h"
#include "inference/inputs/examples.h"
#include "inference/settings.h"

namespace ws {

using TextPtr = std::shared_ptr<const std::string>;

/// All that a run depends on, as it was at one moment.
struct EvaluationInputs {
    ModelPtr model;
    TextPtr text;
    Recipe recipe;                           ///< As the document has it
    Target target = Target::Source;          ///< What the preview is of
    std::optional<std::string> checkpoint{}; ///< The other side's path, in place of the recipe
    RunSettings settings{};
    /// For a model that is run on examples in place of the text: their kind, and their table or folder.
    std::optional<ExampleKind> exampleKind{};
    std::string examplesPath{};

    /// Calls `use` with the examples, once they are read, or else with the text.
    template <typename Use>
    void withSample(Job& job, const Use& use) const {
        if (exampleKind) {
            use(readChosenExamples(job));
        } else {
            use(std::string_view(*text));
        }
    }
    Examples readChosenExamples(Job& job) const;

    bool hasSteps() const;
    bool hasOtherSide() const { return checkpoint || hasSteps(); }
    Recipe previewedRecipe() const { return {recipe.steps, target, recipe.keepsMasks}; }

    // These say what differs `now`, as in "The text has changed", or are null.
    const char* changeOfModelOrSettings(const EvaluationInputs& now) const;
    const char* changeOfText(const EvaluationInputs& now) const;
    const char* changeOfRecipe(const EvaluationInputs& now) const;
    const char* changeOfOtherSide(const EvaluationInputs& now) const;
};

/// The first that is not null.
const char* firstChange(std::initializer_list<const char*> changes);

struct OtherSide {
    ModelPtr model; ///< Null if there is none
    std::string title;
    std::vector<std::string> warnings{};
};

/// A second language model must give `text` the same tokens.
OtherSide openOtherSide(Job& job, const EvaluationInputs& inputs, std::string_view text);

} // namespace ws
