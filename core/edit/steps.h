#pragma once

// The kinds of step. Each is a plain value, implemented in a file of its own, with the same members:
// its name in recipes, a one-line summary, a check of its fields, its JSON, and its edit of a draft.

#include "edit/pad/pad_step.h"
#include "edit/prune/prune_step.h"
#include "edit/quantize/quantize_step.h"
#include "edit/structure/narrow_step.h"

namespace ws {

/// Changes the type of every float tensor but the optimizer's, decoding packed ones.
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

/// Drops whole layers, and numbers the rest again.
struct DropLayersStep {
    static constexpr std::string_view kind = "drop_layers";

    std::string layers; ///< Such as "4,6-8,-1"

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const DropLayersStep&) const = default;
};

/// Replaces a prefix of the names.
struct RenameStep {
    static constexpr std::string_view kind = "rename";

    std::string from; ///< Empty to put `to` before every name
    std::string to;   ///< Empty to strip the prefix

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const RenameStep&) const = default;
};

/// Leaves out the optimizer's state and whatever `only` names, but nothing that `skip` names.
struct DropStep {
    static constexpr std::string_view kind = "drop";

    bool optimizerState = false;
    Selection selection{};

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const DropStep&) const = default;
};

/// Sets or removes one key of the safetensors metadata, or of a JSON file beside the weights.
struct MetadataStep {
    static constexpr std::string_view kind = "metadata";

    std::string file;  ///< Such as "config.json". Empty for the safetensors metadata.
    std::string key;   ///< In a file, dots lead into objects
    std::string value; ///< In a file, JSON or else plain text
    bool removes = false;

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const MetadataStep&) const = default;
};

/// Merges a LoRA adapter into the model.
struct MergeStep {
    static constexpr std::string_view kind = "merge";

    std::string adapter; ///< Its path

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const MergeStep&) const = default;
};

/// Keeps the tokens that a text needs, and those that any other text can be spelt with.
struct TrimVocabularyStep {
    static constexpr std::string_view kind = "trim_vocabulary";

    std::string text;     ///< Its path
    int64_t multiple = 1; ///< More tokens stay, until their number is a multiple of this

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const TrimVocabularyStep&) const = default;
};

/// The step table.
using Edit = std::variant<PruneStep, PadStep, CastStep, QuantizeStep, NarrowStep, DropLayersStep, RenameStep, DropStep,
                          MetadataStep, MergeStep, TrimVocabularyStep>;

/// Null for a step that has no globs.
Selection* selectionOf(Edit& edit);

} // namespace ws
