#pragma once

#include "base/file.h"

#include <optional>

namespace ws {

/// A text file as people save it, as valid UTF-8 with line feeds and without a byte-order mark.
std::string readProse(const fs::path& path);

/// Two short English texts that share no sentence, for those who have none at hand.
std::string_view builtInEvaluationText();
std::string_view builtInCalibrationText();

/// For the toy model, the paragraph that it knows: on any other text it is too bad for damage to show.
std::optional<fs::path> ownEvaluationText(const fs::path& model);

} // namespace ws
