#pragma once

#include "inference/evaluation/evaluate_examples.h"

namespace ws {

/// What it costs to edit one part of a model alone.
struct PartDamage {
    std::string label;            ///< "Embedding", "Layer 3" or "Head"
    std::optional<int64_t> layer; ///< Empty for the embedding and the head
    std::vector<size_t> weights;  ///< Its edited ones, as positions in either model
    Damage damage;
};

struct Sensitivity {
    Baseline original{};
    size_t partCount = 0;
    std::vector<PartDamage> parts{}; ///< Those that are edited, in the model's order, until it is done
    RunReport run{};
};

/// `edited` is `original` after a recipe. Fails if the recipe changes nothing, or the number of layers.
Sensitivity measureSensitivity(Job& job, const Model& original, const Model& edited, std::string_view text,
                               const RunSettings& settings,
                               const std::function<void(const Sensitivity&)>& onProgress = nullptr);
/// The same for a classifier or an embedding model.
Sensitivity measureSensitivity(Job& job, const Model& original, const Model& edited, const Examples& examples,
                               const RunSettings& settings,
                               const std::function<void(const Sensitivity&)>& onProgress = nullptr);

} // namespace ws
