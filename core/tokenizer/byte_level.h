#pragma once

// GPT-2's way of writing any bytes as characters that print.

#include <string>
#include <string_view>

namespace ws {

std::string toByteLevel(std::string_view bytes);

/// A piece with any other character is plain text.
std::string fromByteLevel(std::string_view piece);

} // namespace ws
