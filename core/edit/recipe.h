#pragma once

#include "analysis/pictures/sheet.h"
#include "compute/backend_ptr.h"
#include "edit/steps.h"
#include "edit/target.h"

namespace ws {

struct Step {
    Edit edit;
    bool enabled = true;

    std::string summary() const;
    /// Whether it is switched on, and later steps may see tensors under other names.
    bool changesNames() const;
    /// The same, for the numbers of layers or experts.
    bool renumbers() const;
    /// What it runs the model on. Null if it does not, or is switched off.
    const CalibrationSettings* calibration() const;
    /// Its fields that name files, which may be empty.
    std::vector<std::string*> paths();
    bool operator==(const Step&) const = default;
};

struct Recipe {
    std::vector<Step> steps;
    Target target = Target::Source;
    bool keepsMasks = false; ///< A pruned weight is written as `_orig` and `_mask`, for further training

    /// Of the steps that are switched on.
    std::vector<std::string> summaries() const;
    /// Null unless a step that is switched on quantizes.
    const QuantizeStep* quantization() const;
    bool calibrates() const { return std::ranges::any_of(steps, &Step::calibration); }
    bool quantizes() const { return quantization() != nullptr; }
    /// `target`, or what `Source` stands for with this model and these steps. Fails if they rule it out.
    Target targetFor(const Model& source) const;
    /// What a preview is of, and an export is offered as. Here `target` gives way to what the steps or the model need.
    Target suggestedTarget(const Model& source) const;
    /// The texts, adapters and other files that its steps name, switched on or not.
    std::vector<fs::path> inputs() const;
    /// Checks each step's fields, and that quantization comes last.
    void validate() const;
    /// Where a new step belongs: at the end, but before quantization.
    size_t positionFor(const Edit& edit) const;
    bool operator==(const Recipe&) const = default;
};

struct EditedModel {
    Model model;
    BackendPtr backend;
    std::vector<std::string> warnings;
    std::vector<std::string> notes;
    /// What the source holds and the target cannot, whatever the steps.
    std::vector<std::string> losses{};
    std::vector<ValueCheck> checks{};
    /// For each step of the recipe, the weights that it changes, renames or drops.
    std::vector<std::vector<size_t>> touched{};
    std::map<size_t, Unpadded> unpadded{}; ///< By weight
    NameChanges names{};
    std::vector<Container> otherSources{}; ///< Such as a merged adapter
    Removals removals{};
    bool fitsConfig = true;         ///< See `Draft`
    std::vector<fs::path> inputs{}; ///< The recipe's
    ModelPtr mmproj{};              ///< The vision tower that goes beside a GGUF. Null if there is none.

    /// What has computed its values so far.
    std::string device() const;
    /// Runs the checks.
    std::vector<std::string> valueWarnings(Job& job) const;
};

/// Gives the edited model's shapes, types and config at once. Its values are computed when read.
EditedModel applyRecipe(Job& job, const Model& source, const Recipe& recipe, const BackendPtr& backend);

} // namespace ws
