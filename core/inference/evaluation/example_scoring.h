#pragma once

#include "inference/encoders/example_runner.h"
#include "inference/evaluation/evaluate_examples.h"

namespace ws {

/// Compares outputs with the labels, and with each other.
class ExampleScorer {
public:
    /// Fails for a label that is no class, and for another side whose answers mean something else.
    ExampleScorer(const EncoderNetwork& original, const EncoderNetwork& edited, const Examples& examples);

    /// The outputs have a row for each example from `first` on. `edited` may be empty.
    std::vector<ExampleScore> score(int64_t first, const Array& original, const Array& edited,
                                    bool keepsOutputs = false) const;
    Baseline baselineOf(std::span<const ExampleScore> scores) const;
    Damage damageOf(std::span<const ExampleScore> scores) const;

private:
    std::optional<double> accuracyOf(std::span<const ExampleScore> scores, Answer ExampleScore::* side) const;

    const EncoderNetwork& original_;
    const EncoderNetwork& edited_;
    std::vector<int64_t> labels_;
};

/// The edited side's runner. A GGUF says too little of how texts are prepared, so it gets the original's tokens, as
/// does a model without a tokenizer.
ExampleRunner otherSideRunner(Session& session, const Model& original, const EncoderNetwork& before,
                              const Model& edited, EncoderNetwork after, const Examples& examples,
                              std::optional<int64_t> context);

/// The session's, which counts pictures in place of their rows.
RunReport exampleRunReport(const Session& session, const EncoderNetwork& network);

} // namespace ws
