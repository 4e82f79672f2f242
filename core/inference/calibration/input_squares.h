#pragma once

#include "inference/calibration/calibration.h"

#include <set>

namespace ws {

/// The sums of the squares of each input feature of some linear layers: what Wanda and importance matrices
/// go by. The model is run when one is first needed.
class InputSquares {
public:
    struct Sums {
        std::vector<float> squares; ///< For each expert of a stack in turn
        std::vector<float> tokens;  ///< How many each has seen
    };

    /// The Euclidean norms, which are the roots of the sums.
    using Norms = std::shared_ptr<const std::vector<float>>;

    /// Makes each layer see those before it as they will be once edited.
    struct Edit {
        Key key{};
        std::function<TensorPtr(size_t position, const TensorPtr& matrix, const Norms& norms)> apply{};
    };

    /// `matrices` are positions in the model, of matrices within its layers. An input that the engine never forms, as
    /// where it folds two matrices together, counts as one token of ones.
    InputSquares(const CalibrationPtr& calibration, const std::set<size_t>& matrices, const Edit& edit);

    /// Equal keys give equal sums.
    const Key& key() const { return result_.key(); }
    Sums sumsOf(Job& job, size_t position) const;
    Norms normsOf(Job& job, size_t position) const;

private:
    /// As they are on disk, by position.
    using Result = std::map<size_t, TensorPtr>;

    std::map<size_t, Module> modules_;
    OnDemand<Result> result_;
};

/// The matrices and convolutions of a network's layers, by their positions.
std::map<size_t, Module> layerMatrices(const Network& network);

} // namespace ws
