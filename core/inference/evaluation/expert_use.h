#pragma once

#include "inference/settings.h"
#include "model/model.h"

namespace ws {

/// How often the routers choose each expert on a text.
struct ExpertCounts {
    int64_t tokens = 0;
    /// For each layer, the tokens that each expert gets. The list ends with the last expert that gets any.
    std::vector<std::vector<int64_t>> byLayer{};
    std::map<size_t, size_t> layerOfWeight{};

    /// The share of the tokens that an expert gets, in the layer that holds this weight.
    std::optional<double> shareOf(size_t weight, size_t expert) const;
};

/// Runs the model. Call it from a job's own thread.
ExpertCounts countExpertUse(Job& job, const Model& model, std::string_view text, const RunSettings& settings);

} // namespace ws
