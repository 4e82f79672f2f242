#pragma once

// torch.save writes a zip file: a pickle that describes the objects, and one entry for each storage.

#include "formats/checkpoint.h"

namespace ws {

bool isPyTorchZip(std::string_view firstBytes);
void readPyTorchZip(const InputFilePtr& file, Checkpoint& checkpoint);

} // namespace ws
