#pragma once

#include <optional>
#include <string>

namespace ws {

/// `bytes` in an encoding such as "UTF-16LE", as far as they are valid; `bytes` keeps the rest. Empty if the system
/// does not know the encoding.
std::optional<std::string> takeAsUtf8(std::string& bytes, const char* encoding);

} // namespace ws
