#pragma once

#include "base/file.h"

#include <optional>

namespace ws {

/// A text file as people save it, as valid UTF-8 with line feeds and without a byte-order mark.
std::string readProse(const fs::path& path);

/// Two short English texts that share no sentence, used when the user gives none.
std::string_view builtInEvaluationText();
std::string_view builtInCalibrationText();

/// The sample model's training text. On any other text its perplexity is too high to show the effect of an edit.
std::optional<fs::path> ownEvaluationText(const fs::path& model);

} // namespace ws
