#pragma once

#include <cstdint>
#include <string_view>

namespace ws {

/// How a causal language model computes, and what its config means by leaving a key out.
struct DecoderVariant {
    enum class Family : uint8_t { None, Llama, Gpt2 };
    /// Which layers see only a window, where the config has no `layer_types`.
    enum class Sliding : uint8_t { Never, All, Later, Unrotated };

    Family family = Family::None;
    std::string_view className{};
    int64_t context = 0;
    int64_t keyValueHeads = 0; ///< 0 for as many as there are heads
    int64_t headSize = 0;      ///< 0 for the hidden size over the heads
    double ropeBase = 10'000;
    Sliding sliding = Sliding::Never;
    bool skipsRotation = false; ///< In the layers that `no_rope_layers` marks
};

/// One row of the architecture table: what transformers does with a model that its files do not show.
struct Architecture {
    std::string_view modelType;
    /// What an absent `tie_word_embeddings` means.
    bool tiesHeadByDefault = false;
    /// Its layers are Conv1D, which holds inputs by outputs: the transpose of nn.Linear.
    bool conv1dLayers = false;
    /// The head's module, which a file leaves out when it is tied.
    std::string_view headModule = "lm_head";
    /// A tensor that its published files hold and no class of it has.
    std::string_view strayTensor{};
    DecoderVariant decoder{}; ///< For those that the engine runs
};

/// Null for a `model_type` that is not in the table.
const Architecture* findArchitecture(std::string_view modelType);

} // namespace ws
