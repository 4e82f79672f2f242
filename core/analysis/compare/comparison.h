#pragma once

#include "analysis/compare/difference.h"
#include "model/model.h"

namespace ws {

struct TensorChange {
    enum class Status : uint8_t { Changed, Reshaped, Added, Removed, Same };

    std::string name; ///< As the second model has it, if it does
    Status status = Status::Same;
    const Weight* before = nullptr; ///< Null if it was added
    const Weight* after = nullptr;  ///< Null if it was removed
    /// What is compared, in one layout. Of a reshaped tensor, the part that both have. Null if there is none.
    TensorPtr beforeValues{};
    TensorPtr afterValues{};
    std::optional<Difference> difference{};
    std::string remark{};

    const Weight& latest() const { return after != nullptr ? *after : *before; }
    /// The relative change, largest difference, RMSE and cosine, for a person. Empty where they are not known.
    std::array<std::string, 4> figures() const;
    /// What happened to its shape and type, and the remark.
    std::string details() const;
};

std::string_view statusName(TensorChange::Status status);

struct Comparison {
    ModelPtr before; ///< The models as they are compared: translated, or with an adapter applied
    ModelPtr after;
    /// By status. Among the changed, first those with a new NaN or Inf, and then by relative change.
    std::vector<TensorChange> tensors;
    Difference total; ///< Over the parameters that changed and kept their shape, tied ones once
    std::vector<std::string> notes;
    bool appliesAdapter = false;

    int64_t count(TensorChange::Status status) const;
    bool isSame() const { return count(TensorChange::Status::Same) == std::ssize(tensors); }
    /// The result of the comparison, in a sentence or two.
    std::string summary() const;
};

/// Compares decoded values, whatever the formats and types. An adapter beside a whole model is applied to it, so that
/// the difference is its scaled B·A.
Comparison compareModels(Job& job, ModelPtr before, ModelPtr after);

} // namespace ws
