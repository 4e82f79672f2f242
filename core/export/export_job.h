#pragma once

// A whole export as the window asks for it, from the recipe to what is said afterwards.

#include "export/loading.h"

namespace ws {

/// `target` takes the place of the recipe's own.
ExportPlan planFor(Job& job, const Model& source, Recipe recipe, Target target, const BackendPtr& backend,
                   int64_t shardBytes = defaultShardBytes);

struct Written {
    std::string summary;
    std::vector<std::string> warnings;
    std::vector<LoadingLine> loading;
};

/// The name of `output` chooses the format. Logs the summary and the warnings too.
Written exportModel(Job& job, const Model& source, const Recipe& recipe, const std::string& device,
                    const fs::path& output, int64_t shardBytes, bool replace);

} // namespace ws
