#pragma once

// An evaluated recipe, and its file.

#include "edit/recipe_file.h"
#include "inference/evaluation/evaluate.h"

namespace ws {

/// What a model was evaluated on, and how.
struct ExperimentData {
    std::string kind{};  ///< "text", "table" or "images"
    std::string hash{};  ///< Of its content, with any labels
    std::string name{};  ///< A file's name, or a text's first words. It is private.
    int64_t size = 0;    ///< Bytes of a text, or else examples
    int64_t context = 0; ///< 0 where the model's own applies
    std::string dtype{};

    /// "a table of 200 examples, in f32"
    std::string description(bool withName) const;
};

struct Experiment {
    std::string id{};
    std::string name{}; ///< Empty unless a person gave one
    int64_t time = 0;   ///< In milliseconds since 1970
    RecipeOrigin model{};
    std::string weightsHash{}; ///< Of samples of the model's values, and its config
    int64_t originalBytes = 0;
    Recipe recipe{};
    int64_t bytes = 0; ///< Of the export's weight files
    int64_t parameters = 0;
    ExperimentData data{};
    Baseline original{};
    Damage edited{};
    std::vector<std::string> warnings{}; ///< What the figures must be read with

    /// Its name, or else its steps.
    std::string title() const;
    /// "2025-01-31 14:05", in local time.
    std::string timeText() const;
    /// As it is passed on, without the model's path.
    RecipeFile recipeFile() const { return {recipe, RecipeOrigin{model.name, model.parameters}}; }
};

/// Without its id and name, which the store keeps apart.
Json experimentJson(const Experiment& experiment);
Experiment parseExperiment(std::string_view text, const fs::path& path);

inline constexpr int64_t experimentVersion = 1;

} // namespace ws
