#pragma once

#include "command.h"

namespace ws::cli {

/// `shell` is "bash", "zsh" or "fish".
std::string completionScript(const std::vector<Command>& commands, std::string_view shell);

} // namespace ws::cli
