#pragma once

#include "edit/selection.h"

#include <set>
#include <unordered_map>

namespace ws {

/// Finds what is added to a layer's output channels after its weight: the bias, and the scale and offset of the batch
/// norm that follows. Files do not say what follows what, so that is told from names and lengths.
class OffsetFinder {
public:
    explicit OffsetFinder(const Model& model);

    /// Under every name that they have.
    std::set<size_t> offsetsOf(const TieGroup& group, int64_t channels) const;
    /// As in DenseNet and pre-activation ResNets, where a norm named after a convolution is that of its input.
    bool normsComeFirst() const { return normsComeFirst_; }

private:
    std::vector<std::string> offsetNamesOf(const Weight& weight, int64_t channels) const;
    std::optional<size_t> findVector(const std::string& name, int64_t length) const;
    std::optional<std::string> findNorm(const Weight& weight, int64_t length) const;

    const Model& model_;
    std::unordered_map<std::string, size_t> vectors_;
    std::unordered_map<std::string, TieGroup> ties_; ///< Of the vectors, by their owner's id
    bool normsComeFirst_ = false;
};

} // namespace ws
