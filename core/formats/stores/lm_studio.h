#pragma once

#include "formats/stores/stores.h"

namespace ws {

/// Each GGUF as "publisher/model/file.gguf", and each MLX folder as "publisher/model".
std::vector<LocalModel> listLmStudioModels();

} // namespace ws
