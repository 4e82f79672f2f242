#pragma once

#include <string>

namespace ws {

/// The manual's table of which job works for which family, in Markdown. Families that get the same row share it.
std::string familyJobTable();

} // namespace ws
