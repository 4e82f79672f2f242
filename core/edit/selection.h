#pragma once

#include "model/model.h"

namespace ws {

/// Narrows the tensors that a step takes. A glob matches a tensor's name, or the module that holds it.
struct Selection {
    std::vector<std::string> only;
    std::vector<std::string> skip;

    bool operator==(const Selection&) const = default;
};

/// Matches just this tensor or module.
std::string globFor(std::string_view name);

using WeightTest = std::function<bool(const Weight&)>;

/// Tests whether a glob matches a weight's name or a module that holds it. A renamed weight also answers to the name
/// that it was opened with, unless that could now mean another: its layer has a new number, or another weight has the
/// name.
WeightTest namedBy(const Model& model, const std::string& glob);

/// Weights that are tied to each other, as indices into the model, the owner first.
using TieGroup = std::vector<size_t>;

/// The weights that `byDefault` accepts, narrowed by the globs. A glob in `only` that matches none of those
/// takes what `onRequest` accepts instead, so that naming an embedding selects it. Ties stay together.
std::vector<TieGroup> selectWeights(const Model& model, const Selection& selection, const WeightTest& byDefault,
                                    const WeightTest& onRequest, std::vector<std::string>& warnings);

} // namespace ws
