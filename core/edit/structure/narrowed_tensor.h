#pragma once

#include "tensor/tensor.h"

namespace ws {

/// Where the indices of one axis of a model lie in a tensor.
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

/// The indices that an axis keeps, which are chosen when they are first needed.
struct KeptIndices {
    Key key;
    int64_t count; ///< At least 1
    /// `count` ascending indices for each expert in turn.
    std::function<std::vector<int64_t>(Job&)> choose;
};

/// `source`, and its mask, with only the kept indices of an axis.
TensorPtr narrowedTensor(const TensorPtr& source, const AxisPlace& place,
                         const std::shared_ptr<const KeptIndices>& kept);

} // namespace ws
