#pragma once

#include "tensor/tensor.h"

namespace ws {

/// The hidden channels that one MLP keeps. They are chosen when first needed, and cached.
///
/// A channel's strength is the product of its Euclidean norms in the matrices, so that scaling it up in one and down in
/// the next, which changes no output, changes no choice either.
class ChannelChoice {
public:
    struct Matrix {
        TensorPtr values;
        size_t dimension; ///< The one that counts the channels
        TensorPtr bias{}; ///< Counts as one more input. Null unless it has an entry for each channel.
    };

    /// `kept` is at least 1, and at most the number of channels.
    ChannelChoice(std::vector<Matrix> matrices, int64_t kept);

    const Key& key() const { return key_; }
    int64_t count() const { return count_; }
    /// In ascending order. Among equally weak channels, the lowest indices are the ones that go.
    std::vector<int64_t> channels(Job& job) const;

private:
    std::vector<Matrix> matrices_;
    int64_t count_;
    Key key_;
};

/// `source`, and its mask, with only the chosen indices of one dimension.
TensorPtr narrowedTensor(const TensorPtr& source, size_t dimension, const std::shared_ptr<const ChannelChoice>& choice);

} // namespace ws
