#pragma once

#include "architecture/part.h"
#include "tensor/tensor.h"

namespace ws {

/// The tensors of one linear layer or norm, or one bare parameter, as the model stores them.
struct Module {
    TensorPtr weight{}; ///< Null if the model has no such module
    TensorPtr bias{};
    size_t position = 0; ///< Of the weight, in the model
    size_t biasPosition = 0;
    Part part{};
    bool isTransposed = false;  ///< It is inputs by outputs
    bool isInterleaved = false; ///< The two projections that it fuses alternate
    /// Which matrix it stands for, where the tensors are stacks.
    std::optional<int64_t> slice{};
    bool givesSteps = false; ///< A matrix among a recurrent block's state tensors

    explicit operator bool() const { return weight != nullptr; }
    /// Its matrix has a row for each filter.
    bool isConvolution() const { return weight->shape().size() == 4; }
    int64_t inputs() const { return weight->elements() / slices() / outputs(); }
    int64_t outputs() const {
        return isConvolution() ? weight->shape().front() : *(weight->shape().end() - (isTransposed ? 1 : 2));
    }
    /// Whether it goes through `Pass::project`. The stacks of latent attention do not, since they are folded together.
    bool isProjected() const {
        return givesSteps || (part.isMatrix() && (slices() == 1 || part.block == Block::Experts));
    }
    /// 1 for a plain matrix.
    int64_t slices() const { return weight->shape().size() == 3 ? weight->shape().front() : 1; }
};

/// Its module's weight is outputs by a group's inputs by height by width.
struct Convolution {
    Module module;
    int64_t stride = 1;
    int64_t padding = 0;
    int64_t groups = 1;
};

} // namespace ws
