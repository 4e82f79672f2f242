#pragma once

// An ExecuTorch program (.pte) is a FlatBuffer with segments of data after it. A data file (.ptd) holds named segments
// for programs in the same way.

#include "formats/checkpoint.h"

namespace ws {

bool isExecuTorch(std::string_view firstBytes);

/// A program also takes the tensors that it needs from the data files beside it.
void readExecuTorch(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);

} // namespace ws
