#pragma once

// A family of models, as its file in families/ describes it. The README there is the guide to those files.

#include "architecture/part.h"
#include "architecture/role.h"
#include "base/json.h"

#include <map>

namespace ws {

/// Axes, outermost first, whose indices a run of a dimension counts: {"2", "mlp"} for a gate and an up projection one
/// after the other, and {"mlp", "2"} where they alternate.
using AxisProduct = std::vector<std::string>;
/// One dimension of a tensor: such runs, joined.
using JoinedAxes = std::vector<AxisProduct>;

enum class Stack : uint8_t { None, Layers, Encoder };
enum class Naming : uint8_t { Transformers, Gguf, Meta };

/// A module with a weight and perhaps a bias, or one bare parameter.
struct TensorRow {
    std::string name; ///< In transformers: within its layer, or else within the base model. "#" is an expert's number.
    std::string gguf;
    std::string meta;
    Stack stack = Stack::None;
    Part part;
    /// Outputs by inputs, after the experts where they are stacked. Empty if it is not described.
    std::vector<JoinedAxes> dimensions;
    bool isTransposed = false; ///< transformers holds it as inputs by outputs
    std::optional<Role> role;  ///< Where its name and slot would mislead
    std::string when;          ///< A formula for whether a layer with its block has it. Empty for always.
    std::string bias;          ///< The same for its bias. Empty for never.
};

struct TensorMatch {
    const TensorRow* row;
    bool isBias = false;
    int64_t layer = 0;
    std::optional<int64_t> expert{}; ///< For one that has a tensor of its own
    size_t layerNumberAt = 0;        ///< In the name

    /// As transformers stores it, or else as outputs by inputs.
    std::vector<JoinedAxes> dimensions(bool asStored) const;
};

/// What transformers does on loading that a quantized export must allow for.
struct LoadingQuirks {
    /// Globs for the linear modules that have another name in transformers than in a file.
    std::vector<std::string> renamed;
    /// Globs for the linear modules that it never quantizes, or whose weights it reads without calling them.
    std::vector<std::string> unquantized;

    bool renamesAny() const { return !renamed.empty(); }
    bool renames(const std::string& module) const;
    bool neverQuantizes(const std::string& module) const;
};

class Family {
public:
    Family() = default;
    Family(std::string type, Json description);

    std::string modelType;
    std::string className; ///< With a language head, where the family is translated or run
    /// What an absent `tie_word_embeddings` means.
    bool tiesHeadByDefault = false;
    /// The head's module, which a file leaves out when it is tied.
    std::string headModule = "lm_head";
    LoadingQuirks loading;
    std::vector<TensorRow> rows;

    /// A value of the description by its path, such as "/gguf/architecture". Null if it has none.
    const Json& fact(const std::string& path) const;
    /// Whether its tensors, or those of its language model, are described. Some files hold only a few facts.
    bool isDescribed() const { return !rows.empty() || hasLanguageModel(); }
    /// Whether it puts towers around a language model, which its config's `text_config` describes.
    bool hasLanguageModel() const { return description_.contains("language_model"); }

    /// Finds a tensor under the prefixes that transformers' classes and training scripts give it.
    std::optional<TensorMatch> match(std::string_view name, Naming naming = Naming::Transformers) const;
    /// The name of a row's module in a layer, in a file of the class with a head.
    std::string moduleName(const TensorRow& row, int64_t layer, Naming naming) const;

private:
    std::optional<TensorMatch> matchRow(std::string_view name, Stack stack, Naming naming) const;
    std::optional<TensorMatch> matchWithinBase(std::string_view name, Naming naming) const;

    struct StackName {
        std::string prefix;
        Stack stack;
        Naming naming;
    };

    Json description_ = Json::object();
    std::string base_;
    std::vector<StackName> stackNames_;
    /// Positions in `rows`, for each stack and naming.
    std::array<std::array<std::map<std::string, size_t, std::less<>>, 3>, 3> positions_;
};

/// A family with no facts for a `model_type` that has no file.
const Family& familyOf(std::string_view modelType);

/// Reads every file, which takes some milliseconds.
std::vector<const Family*> allFamilies();

/// The types of those that have a fact, as a list for a message.
std::string familiesWith(const std::string& path);

/// The family that a GGUF's `general.architecture` stands for.
const Family& familyOfGguf(std::string_view architecture);

} // namespace ws
