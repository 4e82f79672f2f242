#pragma once

// Runs examples through a classifier or an embedding model, or through two side by side.

#include "inference/evaluation/evaluate.h"
#include "inference/inputs/examples.h"

namespace ws {

/// One side's answer for one example.
struct Answer {
    int64_t best = 0; ///< A classifier's choice
    float probability = 0;
    std::vector<float> output{}; ///< The logits or the embedding, if they were asked for
};

struct ExampleScore {
    std::optional<int64_t> label{};
    Answer original{};
    Answer edited{};
    float divergence = 0; ///< KL(original || edited), in nats
    float cosine = 1;
};

struct ExampleEvaluation {
    std::vector<std::string> classes{}; ///< Empty for an embedding model
    std::vector<ExampleScore> scores{}; ///< Of the first examples, until it is done
    int64_t cutTexts = 0;               ///< How many were longer than the model takes
    Baseline original{};
    std::optional<Damage> edited{};
    RunReport run{};

    /// The examples that the two sides answer differently, from the largest difference down. With one side, those
    /// that a classifier gets wrong, or all if they have no labels.
    std::vector<size_t> notable() const;
};

/// `edited` may be null. Each side prepares its inputs as its own files say. `onProgress`, if given, sees the result so
/// far now and then. What `original` computes is kept in the job's cache.
ExampleEvaluation evaluateExamples(Job& job, const Model& original, const Model* edited, const Examples& examples,
                                   const RunSettings& settings, bool keepsOutputs = false,
                                   const std::function<void(const ExampleEvaluation&)>& onProgress = nullptr);

} // namespace ws
