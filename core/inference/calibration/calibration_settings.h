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
    std::string table{};              ///< The path of texts for a classifier or an embedding model
    std::string images{};             ///< The path of a folder of pictures

    /// The one of the three paths that is given. Empty for none.
    const std::string& path() const { return !table.empty() ? table : !images.empty() ? images : text; }

    /// Takes a folder for pictures, and a file by its extension for a table or a text.
    void setPath(const std::string& chosen);
    /// Fails for settings that no model can be calibrated with.
    void validate() const;
    bool isUsual() const { return *this == CalibrationSettings(); }
    bool operator==(const CalibrationSettings&) const = default;
};

} // namespace ws
