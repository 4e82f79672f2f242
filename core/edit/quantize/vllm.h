#pragma once

#include "model/model.h"

namespace ws {

/// The layers that vLLM makes by fusing several which differ in type. It loads no model that has one.
std::vector<std::string> mixedFusedLayers(const Model& model);

} // namespace ws
