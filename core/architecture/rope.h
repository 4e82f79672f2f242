#pragma once

// Rotary position embeddings, as transformers works them out from a config of any age.

#include "architecture/architecture.h"

namespace ws {

/// One layer's rotation of its queries and keys.
struct Rope {
    std::string kind;  ///< "default", "linear", "dynamic", "yarn", "llama3", "longrope" or "proportional"
    double base = 0;   ///< `rope_theta`
    int64_t size = 0;  ///< How many of a head's first features take part. It is even.
    double factor = 1; ///< How far the context is stretched
    int64_t originalContext = 0;
    Json stated{}; ///< All its parameters, under today's keys

    /// How far a pair turns from one position to the next, before any scaling.
    double plainFrequency(int64_t pair) const;
    /// With the scaling. That of "dynamic" and "longrope" depends on the length of the sequence.
    std::vector<float> frequencies(int64_t length) const;
    bool dependsOnLength() const { return kind == "dynamic" || kind == "longrope"; }
    /// What the rotated features are multiplied by.
    double attentionFactor() const;
    /// What latent attention multiplies all its scores by.
    double latentScoreFactor() const;
};

/// Refuses a kind or a parameter that is not known.
Rope ropeOf(const Architecture& architecture, int64_t layer);

/// YaRN's usual factor on the rotated features, for a context that is stretched by `factor`.
double yarnAttentionFactor(double factor, double weight = 1);

} // namespace ws
