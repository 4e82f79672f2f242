#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// The bytes that formats are recognised by.
std::string startOf(const InputFile& file);

/// Adds one weight file to `checkpoint`, or fails with what the file is instead.
void readWeightFile(Job& job, const fs::path& path, Checkpoint& checkpoint);

/// The same for one file of a set, whose failure is only noted as damage. False if it is not whole.
bool readFileOfSet(Job& job, const fs::path& path, Checkpoint& checkpoint);

/// Whether the file starts as one of the readable formats does.
bool hasKnownFormat(const fs::path& path);

} // namespace ws
