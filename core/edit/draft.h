#pragma once

#include "compute/backend_ptr.h"
#include "edit/basic/name_changes.h"

namespace ws {

class PruningStack;

/// Gives the warnings that depend on values, and so must wait for the preview or the export.
using ValueCheck = std::function<std::vector<std::string>(Job&)>;

/// What steps took out of a model. Errors cover only the values that stay, and so do not show it.
struct Removals {
    std::vector<std::string> parts{}; ///< Such as "2 of the 30 layers"
    int64_t parameters = 0;
    std::map<size_t, int64_t> entries{}; ///< How many were cut from each weight that stays, by position
};

/// A model while steps describe their edits to it. No values are read meanwhile.
///
/// A weight keeps its position: one that goes is marked as dropped, and new ones come last, with ids of their own.
struct Draft {
    Job& job; ///< For opening the other files that a step names
    Model model;
    BackendPtr backend;
    std::vector<std::string> warnings{};
    std::vector<std::string> notes{};
    /// The names of weights that were packed in the source and are decoded now.
    std::vector<std::string> decoded{};
    std::vector<ValueCheck> checks{};
    /// By the weight's id.
    std::map<std::string, std::shared_ptr<PruningStack>> prunings{};
    NameChanges names{};
    /// What steps read besides the model, and an export must not replace either.
    std::vector<Container> otherSources{};
    Removals removals{};
    /// False once a step has left tensors that the config does not describe, so that no loader gives this model.
    bool fitsConfig = true;

    /// Makes a packed or encoded weight a plain one of its runtime's type, or of `dtype`, laid out as the unpacked
    /// model has it.
    void unpack(Weight& weight, std::optional<DType> dtype = std::nullopt);
};

} // namespace ws
