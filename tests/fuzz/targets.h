#pragma once

#include <string_view>

namespace ws::fuzz {

/// Stands between the files of an input that is a folder.
inline constexpr std::string_view separator = "\n--next-file--\n";

/// Opens `input` as the target's files, reads some values of each tensor, plans exports and encodes a text. Returns
/// whether it opened. Anything thrown but an Error escapes, since bad input must get a message that names its cause.
bool tryInput(std::string_view target, std::string_view input);

} // namespace ws::fuzz
