#pragma once

// Draws a model's structure, for the window, an SVG file and the report alike.

#include "study/diagram/drawing.h"
#include "study/diagram/shading.h"

namespace ws {

/// What can be pointed at: a block, one of the layers that a module stands for, or one expert.
struct DiagramSpot {
    enum class Kind : uint8_t { Block, Instance, Expert };

    Kind kind;
    const StructureBlock* block;
    Box box;
    size_t cell = 0;

    WeightList weights() const;
    /// Whether it is one module or expert, whose main tensor comes first in `weights`.
    bool hasTensor() const { return kind != Kind::Block || block->isModule(); }
};

class Diagram {
public:
    Diagram(const StructurePtr& structure, BlockShading shading, const DrawingColours& colours, double width);

    const ModelStructure& structure() const { return *structure_; }
    const VectorDrawing& drawing() const { return drawing_; }
    /// The blocks in the order of flow, each before those within it.
    const std::vector<DiagramSpot>& blocks() const { return blocks_; }
    std::optional<DiagramSpot> spotAt(double x, double y) const;
    std::string nameOf(const DiagramSpot& spot) const;
    /// One line, with its figures and what its colour stands for.
    std::string describe(const DiagramSpot& spot) const;
    std::string svg() const;

private:
    class Painter;

    StructurePtr structure_;
    BlockShading shading_;
    VectorDrawing drawing_;
    std::vector<DiagramSpot> blocks_;
    std::vector<DiagramSpot> grids_; ///< Each has its mark's position as its `cell`
};

using DiagramPtr = std::shared_ptr<const Diagram>;

/// For files.
inline constexpr double usualDiagramWidth = 960;

} // namespace ws
