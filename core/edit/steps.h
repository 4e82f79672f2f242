#pragma once

// The kinds of step. Each is a plain value, implemented in a file of its own, with the same members:
// its name in recipes, a one-line summary, a check of its fields, its JSON, and its edit of a draft.

#include "edit/amount.h"
#include "edit/draft.h"
#include "edit/selection.h"

#include <nlohmann/json_fwd.hpp>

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

/// Lengthens a dimension of some tensors, or the vocabulary. It never truncates.
struct PadStep {
    static constexpr std::string_view kind = "pad";
    enum class Goal : uint8_t { Length, Multiple, Longest };

    std::optional<int64_t> dimension{}; ///< Empty for the vocabulary. Negative ones count from the last.
    Goal goal = Goal::Multiple;
    int64_t size = 64;
    double value = 0;
    bool meanRows = false; ///< New tokens get the mean of the old rows, and not `value`
    bool first = false;    ///< The padding comes before the data
    Selection selection{};

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const PadStep&) const = default;
};

/// Changes the type of every float tensor, decoding packed ones.
struct CastStep {
    static constexpr std::string_view kind = "cast";

    DType dtype = DType::BF16;

    /// "f32", "f16" or "bf16"
    static DType parseType(std::string_view text);

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const CastStep&) const = default;
};

/// Packs linear weights for bitsandbytes.
struct QuantizeStep {
    static constexpr std::string_view kind = "quantize";

    std::string type = "nf4";
    Selection selection{};

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const QuantizeStep&) const = default;
};

/// The step table.
using Edit = std::variant<PruneStep, PadStep, CastStep, QuantizeStep>;

} // namespace ws
