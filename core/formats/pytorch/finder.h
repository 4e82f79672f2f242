#pragma once

#include "formats/pytorch/rebuild.h"
#include "formats/pytorch/script.h"

namespace ws {

struct PickledObjects {
    const Pickle& pickle;
    Storages storages;
    ScriptClasses* script = nullptr;
    /// Where all its tensors are listed as buffers under one name.
    std::string_view buffersUnder{};
};

/// Finds the tensors in nested containers and objects, and names each by the path to it.
void findTensors(Job& job, const fs::path& path, const PickledObjects& objects, Checkpoint& checkpoint);

} // namespace ws
