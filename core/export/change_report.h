#pragma once

// What the command line and the window say of an edit, beside its figures.

#include "export/preview.h"
#include "inference/evaluation/evaluate.h"

namespace ws {

/// Such as "384 of the 1,536 hidden channels in each of 30 MLPs: 19,906,560 parameters (14.8%)". Empty if the recipe
/// removes no part of the model.
std::string removalText(const Model& source, const EditedModel& edited);

/// The RMSE of one weight. Empty for one that lost entries and kept the rest exactly, whose error is not 0.
std::optional<double> reportedError(const EditedModel& edited, size_t index, const Change& change);

/// Whether there are altered values to give totals for. After a removal, totals without any error would mislead.
bool hasValueTotals(const EditedModel& edited, const Outcome& outcome);

/// Whether the edited model may compute something else than its source.
bool isLossy(const EditedModel& edited, const Outcome& outcome);

/// Whether the engine runs both models, the source has a tokenizer, and a language model has kept its tokens.
bool canMeasureOutput(Job& job, const Model& source, const Model& edited);

/// What an edit does to the output, on data that nothing is calibrated on.
struct HeldOutDamage {
    Damage damage;
    int64_t count = 0;
    std::string_view unit; ///< "token" or "example"

    /// Such as "KL 0.0412 and the same top token 88.1% of the time, on 1,100 held-out tokens".
    std::string text() const;
};

/// For a recipe that is calibrated: on the built-in text, or on the examples that it holds out. Empty for another
/// recipe, and where the models cannot be run.
std::optional<HeldOutDamage> measureHeldOut(Job& job, const Model& source, const Recipe& recipe,
                                            const EditedModel& edited);

} // namespace ws
