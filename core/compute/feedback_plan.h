#pragma once

// What error feedback needs of H, the matrix XᵀX of a layer's inputs. With its columns in the order of rounding, H = R
// Rᵀ for an upper triangular R. A row's errors e then cost |e R|², and each term of that sum involves only the columns
// up to its own. So the best values for the next columns follow from the errors of those before them.

#include "base/job.h"
#include "compute/rounding.h"

namespace ws {

/// Columns that are rounded together: a group, or where steps are fixed, any few.
struct FeedbackStage {
    int64_t first; ///< Its position in the order
    int64_t size;
    /// How much of each earlier column's error to add to each of its own: `first` rows of `width()`.
    std::vector<float> fromEarlier;
    /// The same within the stage, with a row for each column that receives. Columns of one unit pass on nothing.
    std::vector<float> fromWithin;
    std::vector<float> factor; ///< Its square of R, transposed
    std::vector<float> roots;  ///< The square root of what a column's error costs, once later units have made up for it

    /// Even, since the kernel takes two columns at a time.
    int64_t width() const { return size + size % 2; }
};

struct FeedbackPlan {
    std::vector<int64_t> order; ///< Of the columns
    std::vector<FeedbackStage> stages;
};

/// Gives the lower Cholesky factor of H times `scale`, with its rows and columns in this order. It must outlast the
/// call that asked for it.
using Cholesky = std::function<const float*(const std::vector<int64_t>& order, double scale)>;

/// `energies` is H's diagonal. Schemes with the same group and unit have the same plan, and so have all with fixed
/// steps.
FeedbackPlan planFeedback(Job& job, std::vector<double> energies, const RoundingScheme& scheme,
                          const Cholesky& cholesky);

} // namespace ws
