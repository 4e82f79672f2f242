#pragma once

// Chooses each tensor's type from its measured effect on the output. inference/calibration/README.md has the method.

#include "export/plan.h"
#include "study/size_allocation.h"
#include "study/size_limit.h"

namespace ws {

/// The size of an export and its estimated KL divergence.
struct SizePoint {
    std::string type; ///< Of a standard mix. Empty for a point of the search.
    int64_t bytes = 0;
    double divergence = 0;
};

class SizeSearch {
public:
    /// Reads no values. The recipe's quantization step, if it has one, says what to skip and what to calibrate on.
    SizeSearch(Job& job, ModelPtr source, Recipe recipe, Target target, BackendPtr backend);

    /// Of the whole output. Fails if even the smallest types pass it.
    int64_t budgetFor(const SizeLimit& limit) const;

    /// Runs the model. All that follows needs this first.
    void measure(Job& job);

    /// The best that each size allows, from the smallest to about 8 bits.
    std::vector<SizePoint> curve() const;
    const std::vector<SizePoint>& mixes() const { return mixes_; }
    SizePoint pointWithin(int64_t budget) const;
    /// An ordinary recipe, whose export is no larger.
    Recipe recipeWithin(Job& job, int64_t budget) const;

private:
    Recipe recipeWith(std::string_view type, std::vector<QuantizeStep::TensorType> types) const;
    ExportPlan planWith(Job& job, Recipe recipe, QuantizeStep::Effort effort) const;
    void groupTensors(const Model& probed);
    int64_t smallestBytes() const { return fixedBytes_ + allocateBytes(options_, 0).bytes; }

    ModelPtr source_;
    Recipe recipe_; ///< Its last step quantizes
    Target target_;
    BackendPtr backend_;
    std::string_view probeType_;
    ModelPtr probed_;                         ///< With every tensor of that type, and no calibration
    std::map<std::string, ModelPtr> uniform_; ///< The same for each type, by its name
    std::vector<std::vector<size_t>> groups_; ///< The positions of weights that share a type
    TypeOptions options_;
    int64_t fixedBytes_ = 0;
    int64_t otherBytes_ = 0; ///< Those that are no parameter's
    std::vector<SizePoint> mixes_;
};

} // namespace ws
