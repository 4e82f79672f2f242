#pragma once

// Places a structure's blocks: left to right and then down, as text runs.

#include "study/diagram/drawing.h"
#include "study/diagram/structure.h"

namespace ws {

struct PlacedBlock {
    const StructureBlock* block;
    Box box{}; ///< Relative to its parent's
    /// Of a module, its lines. Of a group, its label, figures and share, and the caption of any experts.
    std::vector<std::string> texts{};
    std::vector<PlacedBlock> children{};
    bool startsRow = false;
    double rowTop = 0;
    Box grid{}; ///< Of a group's experts, relative to its own box
    size_t gridColumns = 0;
};

namespace diagramSizes {
inline constexpr int label = 12;
inline constexpr int detail = 10;
inline constexpr double padding = 8;
inline constexpr double lineHeight = 13;
inline constexpr double header = 25;
inline constexpr double share = 46; ///< Of a group's header
inline constexpr double rowGap = 18;
} // namespace diagramSizes

/// The root has no frame of its own. A single block may be wider than `width`.
PlacedBlock layOutStructure(const ModelStructure& structure, double width);

} // namespace ws
