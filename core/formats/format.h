#pragma once

#include "formats/checkpoint.h"

#include <span>

namespace ws {

/// One row of the format table.
struct Format {
    std::string_view name;
    std::string_view title;
    std::string_view filePatterns; ///< For file dialogs only: formats are recognised by content
    bool (*recognises)(std::string_view firstBytes);
    /// Adds the file's tensors and findings to `checkpoint`, reading no weights.
    void (*read)(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);
};

std::span<const Format> readableFormats();

/// The bytes that formats are recognised by.
std::string startOf(const InputFile& file);

/// Adds one weight file to `checkpoint`, or fails with what the file is instead.
void readWeightFile(Job& job, const fs::path& path, Checkpoint& checkpoint);

/// The same for one file of a set, whose failure is only noted as damage. False if it is not whole.
bool readFileOfSet(Job& job, const fs::path& path, Checkpoint& checkpoint);

/// Whether the file starts as one of the readable formats does.
bool hasKnownFormat(const fs::path& path);

} // namespace ws
