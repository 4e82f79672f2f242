#pragma once

#include "command.h"

namespace ws::cli {

/// weightscope(1), in roff.
std::string manPage(const std::vector<Command>& commands, std::string_view version);

} // namespace ws::cli
