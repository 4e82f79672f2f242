#pragma once

// The places where other programs keep the models that they download.

#include "base/file.h"

#include <vector>

namespace ws {

struct LocalModel {
    std::string name; ///< By which it is opened, such as "org/name" or "llama3:8b"
    fs::path path;
    std::string_view store{};
};

/// Those of Hugging Face's libraries, of Ollama and of LM Studio, each by name.
std::vector<LocalModel> listLocalModels();

/// A path that exists comes back as it is, and so does a name that can only be a path.
fs::path locateModel(const fs::path& given);

/// A short name for the model at `path`: that which its store gives it, else the file's or folder's.
std::string modelTitle(const fs::path& path);

/// A message that starts with the long path of a model in the Hugging Face cache starts with "org/name" instead.
std::string withHubName(const std::string& message);

} // namespace ws
