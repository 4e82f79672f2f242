#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ws {

/// What a step calibrates on.
struct CalibrationSettings {
    std::string text{};               ///< The path of a person's text. Empty for none.
    std::optional<int64_t> context{}; ///< The length of the windows that it is cut into
    bool isTextOnly = false;          ///< Otherwise the model's own text is used too

    /// Fails for settings that no model can be calibrated with.
    void validate() const;
    /// Such as "the model's own text and notes.txt".
    std::string dataName() const;
    bool isUsual() const { return *this == CalibrationSettings(); }
    bool operator==(const CalibrationSettings&) const = default;
};

} // namespace ws
