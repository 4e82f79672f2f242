#pragma once

#include "edit/amount.h"
#include "edit/draft.h"
#include "edit/selection.h"

namespace ws {

class Fields;

/// Sets the entries of smallest magnitude to zero, as torch.nn.utils.prune's L1Unstructured does.
struct PruneStep {
    static constexpr std::string_view kind = "prune";

    Amount amount{};
    bool global = false; ///< One threshold for all the tensors, not the same amount from each
    Selection selection{};

    std::string summary() const;
    void validate() const { amount.validate(); }
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const PruneStep&) const = default;
};

} // namespace ws
