#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// Files of one folder whose names differ only in the number after "rank".
struct RankFiles {
    fs::path folder;
    std::string before;
    std::string after;
    size_t digits = 1;
    int64_t count = 0; ///< At least, as far as the names tell

    /// The first such set whose names match.
    static std::optional<RankFiles> find(const fs::path& folder, const std::string& glob);

    fs::path pathOf(int64_t rank) const { return folder / fmt::format("{}{:0{}}{}", before, rank, digits, after); }
    /// Notes the ranks that are missing as damage, and tells whether there are none.
    bool areAllThere(Container& container) const;
};

// Each in the file of its name. Both add to the container's damage where a rank is missing.

/// `modelStates` is the file of the first rank. `optimizerStates` holds the parameters in float32.
void readZeroRanks(Job& job, const fs::path& modelStates, RankFiles optimizerStates, Checkpoint& checkpoint);
/// Returns whether any tensor was sharded.
bool readFsdpRanks(Job& job, const RankFiles& files, Checkpoint& checkpoint);

} // namespace ws
