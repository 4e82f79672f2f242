#pragma once

#include <string>

namespace ws {

/// A message that starts with the long path of a model in the Hugging Face cache starts with "org/name" instead.
std::string withHubName(const std::string& message);

} // namespace ws
