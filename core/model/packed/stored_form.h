#pragma once

#include "compute/rounding.h"
#include "model/packed/encoder.h"

namespace ws {

/// For each of an encoder's parts, its bytes for some consecutive elements.
using PartBytes = std::vector<std::string>;

/// An encoder's format, for codes that are chosen elsewhere. Its functions are pure, and outlive the encoder.
struct StoredForm {
    /// A part has `bytes` for each run of `elements`, and as many for a shorter run at the end.
    struct Stride {
        int64_t elements;
        int64_t bytes;
    };

    /// Rounds the values on a scheme, which is `scheme` with what depends on those values filled in.
    using Search = std::function<Rounded(const RoundingScheme&)>;

    std::vector<Stride> strides;
    RoundingScheme scheme;
    /// For whole rows that are also whole units, or the tensor's end. Fails for values that the type cannot hold.
    std::function<PartBytes(std::span<const float> values, const Search& search)> pack;
    /// `parts` have all the runs that `chunk` touches.
    std::function<void(Range chunk, PartBytes& parts, const Encoder::Inspect& inspect)> decode;
};

} // namespace ws
