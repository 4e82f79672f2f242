#pragma once

#include "analysis/statistics/change.h"
#include "export/plan.h"

namespace ws {

/// What an export does to the values.
struct Outcome {
    struct Entry {
        bool edited = false;
        std::optional<Change> change;
    };

    std::vector<Entry> weights; ///< In the model's order
    /// Over the weights whose values are altered, tied ones once. Those only padded would dilute the error.
    Change alteredTotal;
    int64_t alteredCount = 0;
    std::vector<std::string> warnings;
    bool isEstimate = false;
    std::vector<std::string> notes{}; ///< What replacing a folder did
};

enum class Coverage : uint8_t { EditedWeights, AllWeights };

/// Measures without writing. Each weight's result is cached, so only what a change of recipe touches is scanned.
Outcome previewExport(Job& job, const Model& source, const Model& edited, Coverage coverage);

/// One weight's change, through the same cache.
Change previewWeight(Job& job, const Model& edited, size_t index);

/// The change of each edited weight that `listing` shares with `source`, in the listing's order.
std::vector<std::optional<Change>> changesIn(const Model& listing, const Model& source, const Outcome& outcome);

/// `changes` has an entry for each weight. Fails if a value overflowed, so that no such export is kept.
Outcome summarize(const Model& source, const Model& edited, const std::vector<std::optional<Change>>& changes);

} // namespace ws
