#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// One rank's share of a DTensor or a ShardedTensor. Its parts are the values that the rank holds.
struct ShardEncoding : Encoding {
    /// Where the rank lies along one axis of a DTensor's device mesh.
    struct Place {
        int64_t coordinate = 0;
        std::optional<size_t> dimension{}; ///< That the axis cuts. Empty where it replicates.
        /// If not 0, later axes of this many ranks cut the same dimension first.
        int64_t splitFactor = 0;
    };

    std::vector<Place> places{};
    std::vector<Shape> offsets{}; ///< Of a ShardedTensor, for each part
    bool isUnderstood = true;
};

} // namespace ws
