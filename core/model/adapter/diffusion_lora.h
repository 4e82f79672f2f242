#pragma once

// The LoRAs of kohya's scripts and of diffusers are lone files. Their names start with a part of the pipeline, and
// kohya's have underscores for dots, so only the base can tell what they mean.

#include "model/adapter/lora_contents.h"

namespace ws {

/// Of a first factor, under a name that PEFT does not use.
bool isDiffusionFactorName(const std::string& name);
bool isDiffusionLora(const Model& adapter);

/// Its modules, under the base's own names. Warns of those for a part of the pipeline that the base is without.
LoraContents diffusionContentsOf(Job& job, const Model& adapter, const Model& base, std::vector<std::string>& warnings);

} // namespace ws
