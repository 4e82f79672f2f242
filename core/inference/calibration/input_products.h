#pragma once

// The statistics of one linear layer's input that least squares needs. README.md explains the method.

#include "inference/session.h"

namespace ws {

/// What a convolution's matrix is multiplied with: a row for each of some places in each picture. Equally many pictures
/// get the same places. Without a convolution, it gives the channels of its output at those places.
Array patchesOf(const Array& maps, const Convolution& convolution = {});

/// From the inputs X that the original model gives a layer, and the inputs Z that the edited one does.
class InputProducts {
public:
    /// `residuals`, if given, are the two models' states that the layer's output is added to.
    InputProducts(const Session& session, Array original, Array edited, std::pair<Array, Array> residuals);

    /// H = ZᵀZ, damped so that it is positive definite.
    const Array& products() const { return products_; }
    /// The matrix that, given Z, comes nearest to what `matrix` gives for X, as far as that carries over to other data.
    Array targetFor(const Array& matrix);
    /// Least squares gives outputs less spread than the original's, which adds up over layers that a fixed batch norm
    /// follows. This gives each output of `fitted` the mean and deviation that it has under the last matrix of
    /// `targetFor`, using only these columns.
    Array withOriginalSpread(const Array& fitted, const Array& columns) const;

private:
    using Halves = std::array<Array, 2>;

    /// Calls `visit` with runs of tokens, which belong to the two halves of the data in turn.
    void forEachRun(const std::function<void(int64_t first, int64_t count, size_t half)>& visit) const;
    /// Zᵀ times what `errors` gives for each run of tokens, whitened.
    Halves correlate(const std::function<Array(int64_t first, int64_t count)>& errors) const;

    const Session& session_;
    Array original_;
    Array edited_;
    std::pair<Array, Array> residuals_;
    Array lastMatrix_;
    Array tokenWeights_; ///< A column
    Array products_;
    Array order_;  ///< The features, by falling energy
    Array scales_; ///< A column: the inverse roots of H's diagonal, in that order
    Array factor_; ///< Cholesky's, of H in that order and so scaled
    std::optional<Halves> inputCorrelations_;
};

} // namespace ws
