#pragma once

// Which hidden channels an MLP keeps. Among equally weak channels, the lowest indices are the ones that go.

#include "edit/structure/narrowed_tensor.h"
#include "inference/calibration/input_squares.h"

namespace ws {

/// The tensors that share the hidden channels of one MLP, or of one stack of experts.
struct MlpTensors {
    struct Matrix {
        TensorPtr values;
        AxisPlace place;
        TensorPtr bias{}; ///< Null unless it has an entry for each channel
    };

    std::string name{}; ///< For errors
    int64_t width = 0;
    std::vector<Matrix> expanding{};
    Matrix contracting{};
    size_t contractingPosition = 0; ///< In the model
};

using KeptIndicesPtr = std::shared_ptr<const KeptIndices>;

/// Keeps the `count` channels that add most to the MLP's output on a text: their mean squared activation times the
/// squared norm of their outgoing weights.
KeptIndicesPtr rankByActivations(const MlpTensors& mlp, int64_t count,
                                 const std::shared_ptr<const InputSquares>& inputs);

/// Keeps those with the largest product of their norms in the matrices, with a bias as one more input. Scaling a
/// channel up in one matrix and down in the next changes no output, and no choice either.
KeptIndicesPtr rankByWeights(const MlpTensors& mlp, int64_t count);

/// The same, but choosing fails unless the channels that go are too small to matter on any input. `whyNotRun` is the
/// sentence that the error starts with.
KeptIndicesPtr rankDeadChannels(const MlpTensors& mlp, int64_t count, const std::string& whyNotRun);

} // namespace ws
