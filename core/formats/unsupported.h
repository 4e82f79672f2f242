#pragma once

// Says what a file is when it is not a format that is read. Each answer is "<what it is>; <what to do>".

#include "formats/zip/archive.h"

namespace ws {

std::string unsupportedFileKind(std::string_view firstBytes);

/// Empty unless the zip file is of a known kind that is not read.
std::string_view unsupportedZipKind(const ZipArchive& archive);

/// Empty unless these first bytes are a pointer or a web page, which a download left in place of the file.
std::string_view textFileKind(std::string_view bytes);

} // namespace ws
