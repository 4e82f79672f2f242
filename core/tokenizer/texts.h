#pragma once

#include "base/file.h"

#include <optional>

namespace ws {

/// A text file as people save it, as valid UTF-8 with line feeds and without a byte-order mark.
std::string readProse(const fs::path& path);

/// A short English text, used when the user gives none. No language model is calibrated on it.
std::string_view builtInEvaluationText();

/// The sample model's training text. On any other text its perplexity is too high to show the effect of an edit.
std::optional<fs::path> ownEvaluationText(const fs::path& model);

} // namespace ws
