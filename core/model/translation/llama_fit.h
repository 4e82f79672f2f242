#pragma once

#include "architecture/architecture.h"

namespace ws {

/// What it takes for llama.cpp to compute what a config says.
struct LlamaFit {
    std::vector<double> queryFactors; ///< For each layer, to be folded into its weights
    int64_t context = 0;              ///< The two agree only up to this length. 0 if they agree at any.
    std::string contextCause;
    std::vector<std::string> notes; ///< Where llama.cpp differs for every published model too
};

/// Compares a model's config with `computed`, the one that its GGUF's keys stand for. Refuses a difference that no
/// change of the weights makes up for, by the config's key.
LlamaFit fitToLlamaCpp(const Architecture& wanted, const Architecture& computed);

} // namespace ws
