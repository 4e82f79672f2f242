#pragma once

// Where an axis of a family's description lies in a weight, for the steps that shorten or lengthen it.

#include "architecture/architecture.h"
#include "model/model.h"

namespace ws {

struct AxisPlace {
    size_t dimension = 0;
    /// How often the dimension holds the axis, as a fused gate and up projection holds the MLP's twice.
    int64_t copies = 1;
    bool isInterleaved = false; ///< The copies alternate, and do not follow each other
    /// Of the first dimension, if that counts experts which each keep indices of their own. Otherwise 1.
    int64_t experts = 1;

    /// The position along the dimension of one copy of an index, in an axis of that `length`.
    int64_t positionOf(int64_t index, int64_t copy, int64_t length) const {
        return isInterleaved ? index * copies + copy : copy * length + index;
    }
};

struct PlacedAxis {
    std::string name;
    AxisPlace place;
};

/// The first of a tensor's axes whose name is `kind` or ends in it, as "expert_mlp" does in "mlp", placed as the
/// unpacked weight has it. Refuses a weight in which it has another length than the config calls for.
std::optional<PlacedAxis> findAxis(const Architecture& architecture, const TensorMatch& match, const Weight& weight,
                                   std::string_view kind);

} // namespace ws
