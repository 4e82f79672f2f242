#pragma once

#include "base/file.h"

namespace ws {

/// A text file as people save it, as valid UTF-8 with line feeds and without a byte-order mark.
std::string readProse(const fs::path& path);

/// Two short English texts that share no sentence, for those who have none at hand.
std::string_view builtInEvaluationText();
std::string_view builtInCalibrationText();

/// With U+FFFD for whatever is not UTF-8.
std::string validUtf8(std::string_view bytes);

} // namespace ws
