#pragma once

#include "edit/structure/axis_place.h"

namespace ws {

/// The weights that share the hidden channels of one MLP, one expert, or one stack of experts.
struct Mlp {
    struct Member {
        size_t weight; ///< Its position in the model
        AxisPlace place;
    };

    struct Projection {
        std::optional<Member> matrix{};
        std::optional<Member> bias{}; ///< Only one with an entry for each channel
    };

    std::string axis; ///< Of its channels, in the description
    int64_t layer = 0;
    Block block = Block::Mlp;
    std::map<Slot, Projection> projections{}; ///< Each has a matrix, and one is the down projection
};

/// Those of the language model and its draft layers, and none of a tower. Refuses an MLP that lacks a matrix, or has a
/// tensor that the description does not know.
std::vector<Mlp> findMlps(const Model& model, const Architecture& architecture);

} // namespace ws
