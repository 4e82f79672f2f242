#pragma once

// What transformers' forward pass saves for the backward pass, on a GPU.

#include "memory/attention.h"

namespace ws {

/// Bytes, as they grow with the batch and the length of its sequences.
struct SavedBytes {
    int64_t fixed = 0;
    int64_t perToken = 0;
    int64_t perPair = 0; ///< Of tokens in one sequence
    /// A sequence of this length or more needs a mask, which takes the next two more. 0 for no window.
    int64_t window = 0;
    int64_t maskedPerToken = 0;
    int64_t maskedPerPair = 0;

    int64_t at(int64_t batch, int64_t tokens) const;
};

/// The activations of one rank of a pipeline's stage.
struct StageActivations {
    struct Layer {
        SavedBytes whole;
        SavedBytes input;     ///< All that checkpointing keeps of it
        SavedBytes gradients; ///< That its backward pass holds at once
    };

    std::vector<Layer> layers{};
    SavedBytes outside{};       ///< By the embedding, the final norm, the head and the loss
    SavedBytes logitGradient{}; ///< What the backward pass through the loss adds
    int64_t microBatches = 1;   ///< That wait for their backward pass at once

    /// When the forward pass ends.
    int64_t saved(int64_t batch, int64_t tokens, bool checkpoints) const;
    /// With the larger of the loss's gradients and a layer's backward pass.
    int64_t peak(int64_t batch, int64_t tokens, bool checkpoints) const;
};

struct Activations {
    std::vector<StageActivations> stages{}; ///< Empty where they cannot be derived
    std::string reason{};                   ///< Why not, following "since"
    int64_t fixedTokens = 0;                ///< A picture's patches. 0 where the context counts.
    bool attendsEagerly = false;
    std::vector<std::string> notes{};
};

/// `described` has the config. `loaded` has its final types, and any adapter. The request is for training.
Activations activationsOf(const Model& described, const LoadedModel& loaded, const AttentionShape& attention,
                          const MemoryRequest& request);

} // namespace ws
