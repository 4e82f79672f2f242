#pragma once

#include "model/model.h"

namespace ws {

enum class Severity : uint8_t {
    Error,   ///< The model is broken, or dangerous to load
    Warning, ///< Rare in a healthy model
    Info,    ///< Common in healthy models, and good to know
};

std::string_view severityName(Severity severity);

struct Finding {
    Severity severity;
    std::string message;
    std::string tensor{};           ///< Empty for the model as a whole
    std::vector<Shape> positions{}; ///< The first few entries concerned
    std::optional<size_t> weight{}; ///< Empty for a tensor of another file, or a missing one
    std::string_view check{};
};

/// Reads every value. The findings come most severe first, then by check and in the model's order.
std::vector<Finding> checkHealth(Job& job, const Model& model);

/// How much of a model a check covers.
struct CheckReach {
    enum class Kind : uint8_t { All, Part, Nothing, NotApplicable };

    Kind kind = Kind::All;
    std::string reason{}; ///< Why it is not all, following "since"

    /// Whether a fault of this kind could have gone unseen.
    bool leavesDoubt() const { return kind == Kind::Part || kind == Kind::Nothing; }
    /// "ran", "partial", "not_run" or "not_applicable"
    std::string_view name() const;
};

struct CheckResult {
    std::string_view name;
    std::string_view title;
    int64_t findings = 0;
    Severity gravest = Severity::Info;
    CheckReach reach{};

    /// A sentence that says what was not checked, and why. Empty if all was.
    std::string omission() const;
};

/// One for every check, whether or not it ran or found something. `findings` are the model's. It reads no values.
std::vector<CheckResult> resultsOf(Job& job, const Model& model, const std::vector<Finding>& findings);

/// For a file or folder that does not open as a model: an error for each pickle in it that would run code.
std::vector<Finding> findCodeAt(Job& job, const fs::path& path);

} // namespace ws
