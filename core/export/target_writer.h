#pragma once

#include "export/loading.h"

namespace ws {

/// The code for one of the targets that `TargetFormat` describes.
struct TargetWriter {
    Target id;
    /// Fills in the plan's files and placements, and adds what the format loses.
    void (*layOut)(ExportPlan& plan, int64_t shardBytes);
    std::vector<LoadingLine> (*loadingLines)(const ExportPlan& plan, const fs::path& output);
};

const TargetWriter& writerOf(Target target);

} // namespace ws
