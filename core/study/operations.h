#pragma once

// Counts multiplications and additions in linear layers and convolutions. Attention's own grow with the text, and are
// left out.

#include "model/model.h"

namespace ws {

struct Operations {
    int64_t count = 0;    ///< Of the main component, without towers
    std::string_view per; ///< "token" or "picture"
    /// A routed expert counts by the share of the tokens that it gets on average. Empty where nothing states that
    /// share, or the size of a convolution's output.
    std::vector<std::optional<int64_t>> byWeight{};
    /// The token embedding, where it is the head too and the file has no tensor for that.
    std::optional<size_t> tiedHead{};
};

/// Reads no values.
Operations operationsOf(Job& job, const Model& model);

} // namespace ws
