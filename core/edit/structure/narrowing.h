#pragma once

// What each method of narrowing would cut, found from names, shapes and the config. No values are read.

#include "edit/structure/axis_place.h"
#include "edit/structure/narrow_step.h"
#include "inference/calibration/unit_importance.h"

namespace ws {

/// The weights that share one run of units, such as an MLP's channels, and so lose the same ones.
struct AxisGroup {
    struct Member {
        size_t weight; ///< Its position in the model
        AxisPlace place{};
    };

    /// A member whose norms rank the units where the model is not run.
    struct Factor {
        Member matrix;
        std::optional<size_t> bias{}; ///< Counts as one more input
    };

    std::string row;        ///< What a person calls it, such as a layer's number
    std::string_view noun;  ///< For one unit, such as "head"
    std::string_view owner; ///< For what has the units, such as "layer"
    int64_t length = 0;
    int64_t kept = 0;
    int64_t layer = 0;
    int64_t slices = 1;     ///< The experts of a stack, which each keep units of their own
    int64_t partitions = 1; ///< Equal runs of units that each keep equally many
    int64_t span = 1;       ///< How many of the model's own indices a unit is, as a group of heads is
    std::vector<Member> members{};
    std::vector<Factor> factors{};
    /// The matrix that reads the units, by its position.
    std::optional<size_t> next{};
    UnitImportance::Inputs nextInputs{};
    /// Weights that belong to one unit each, as an expert's own do.
    std::multimap<int64_t, size_t> ownWeights{};
};

struct Narrowing {
    std::vector<AxisGroup> groups;
    std::optional<Architecture> narrowed{}; ///< Empty where no config holds the result
};

/// Refuses a model that the step's method does not apply to, and an amount that its config cannot express.
Narrowing findNarrowing(Job& job, const Model& model, const NarrowStep& step);

// For the methods, each in the file of its name.
Narrowing mlpNarrowing(const Model& model, const Architecture& architecture, const NarrowStep& step);
Narrowing headNarrowing(const Model& model, const Architecture& architecture, const Amount& amount);
Narrowing expertNarrowing(const Model& model, const Architecture& architecture, const Amount& amount);
Narrowing channelNarrowing(Job& job, const Model& model, const NarrowStep& step);

/// What is left of a width, as a multiple if the step asks for one.
int64_t keptWidth(const NarrowStep& step, int64_t width);
/// How many of `length` stay, where only some numbers can. A fraction takes the nearest, and a count is exact.
int64_t keptCount(const Amount& amount, int64_t length, std::string_view noun,
                  const std::function<bool(int64_t kept)>& isPossible);

struct DescribedWeight {
    size_t position;
    TensorMatch match;
    std::string layerName; ///< Such as "model.layers.3"
    std::string row;       ///< Such as "3", "encoder.3" or "draft.0"
};

/// The weights of these blocks in the main model and its draft layers. Refuses one that the description does not know.
std::vector<DescribedWeight> weightsOfBlocks(const Model& model, const Family& family,
                                             std::initializer_list<Block> blocks);

} // namespace ws
