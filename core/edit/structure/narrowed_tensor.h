#pragma once

#include "edit/structure/axis_place.h"

namespace ws {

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
