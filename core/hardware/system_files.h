#pragma once

// Reading a machine that may be broken: what is absent or unreadable is empty, and never an error.

#include "base/paths.h"

#include <optional>
#include <vector>

namespace ws {

/// An absolute path of the system's, under WEIGHTSCOPE_SYSTEM_ROOT if that names a stand-in for "/".
fs::path systemPath(const fs::path& path);

/// Without the white space around it. Empty for anything but a regular file of at most a few megabytes.
std::string readSmallFile(const fs::path& path);
/// A file that holds one number that is not negative.
std::optional<int64_t> readNumber(const fs::path& path);

/// In natural order.
std::vector<fs::path> entriesOf(const fs::path& folder, const std::string& glob = "*");

std::string trimmed(std::string_view text, std::string_view padding = " \t\r\n");
/// What follows `separator` in the first line whose first word or words are `key`, without quotes.
std::string valueOf(const std::string& text, std::string_view key, char separator);

/// The numbers that a version starts with: {2, 13, 0} for "2.13.0+cu130". They compare as versions do.
std::vector<int64_t> versionParts(std::string_view version);

} // namespace ws
