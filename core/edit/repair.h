#pragma once

// What pruning does to the matrices that stay, so that their outputs are the original's as nearly as can be.

#include "edit/draft.h"
#include "inference/calibration/refit.h"

namespace ws {

/// Gives the matrix that takes a module's place. `target` is T, as in `Refitting`.
using MatrixRepair = std::function<Array(Job&, const Module&, const InputProducts&, const Array& target)>;

/// Replaces the values of the refitting's weights, which are unpacked and the same as in the calibration's model.
/// `refitting` needs only its key, its positions and any dropped layers. Masks are lost unless `keepsMasks`.
void repairMatrices(Draft& draft, const CalibrationPtr& calibration, Refitting refitting, const MatrixRepair& repair,
                    bool keepsMasks);

/// The nearest matrix to the target that uses only these columns. Entries that were pruned stay zero.
Array nearestWithColumns(Job& job, const Module& module, const InputProducts& inputs, const Array& target,
                         const std::vector<int64_t>& columns);

/// Which entries of a matrix go.
struct Sparsity {
    int64_t pruned = 0;
    int64_t group = 0; ///< If not 0, each run of so many in a row loses an equal part
};

/// A sparse matrix near the target, by the alternating direction method of multipliers (Boža, 2024). Entries go a few
/// at a time, by the error that each would cause, while the others make up for them. Those that are zero go first.
Array nearestSparse(Job& job, const Array& products, const Array& target, Sparsity sparsity);

} // namespace ws
