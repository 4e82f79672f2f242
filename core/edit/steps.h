#pragma once

// The kinds of step. Each is a plain value, implemented in a file of its own, with the same members:
// its name in recipes, a one-line summary, a check of its fields, its JSON, and its edit of a draft.

#include "edit/pad_step.h"
#include "edit/prune_step.h"

namespace ws {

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
