#include "study/diagram/diagram.h"

#include "formats/stores/stores.h"
#include "study/diagram/layout.h"

namespace ws {
namespace {

constexpr double diagramMargin = 14;

Box movedBy(const Box& box, const Box& origin) {
    return {origin.x + box.x, origin.y + box.y, box.width, box.height};
}

} // namespace

class Diagram::Painter {
public:
    Painter(Diagram& diagram, const DrawingColours& colours) : diagram_(diagram), colours_(colours) {}

    /// Returns the box that it takes.
    Box drawLegend(double width) {
        using namespace diagramSizes;
        Box taken{diagramMargin, 8, 0, lineHeight};
        double x = 0;
        const auto reserve = [&](double needed) {
            if (x > 0 && x + needed > width) {
                x = 0;
                taken.height += lineHeight + 3;
            }
            taken.width = std::max(taken.width, x + needed);
            return Box{taken.x + std::exchange(x, x + needed), taken.y + taken.height - 11, 9, 9};
        };
        const auto write = [&](double left, const Box& place, const std::string& text) {
            add(TextMark{place.x + left, place.y + 8, text, colours_.muted, detail + 1});
        };
        if (const std::string title(diagram_.shading_.title()); !title.empty()) {
            write(0, reserve(textWidth(title, detail + 1) + 10), title + ":");
        }
        for (const Shade& shade : diagram_.shading_.legend()) {
            const std::string text = elided(shade.text, 40);
            const bool endsScale = diagram_.shading_.isScale() && shade.series && shade.strength > 0;
            const double swatch = endsScale ? 80 : diagram_.shading_.isScale() && shade.series ? -4 : 9;
            const Box place = reserve(swatch + 4 + textWidth(text, detail + 1) + (swatch < 0 ? 4 : 12));
            for (double step = 0; step < swatch; step += 10) {
                const Rgb colour = cellColour({shade.series, endsScale ? step / 70 : 1});
                add(BoxMark{{place.x + step, place.y, 9, 9}, colour, colour, endsScale ? 0.0 : 2.0});
            }
            write(swatch + 4, place, text);
        }
        return taken;
    }

    void drawChildren(const PlacedBlock& parent, const Box& origin, Rgb ground) {
        for (size_t at = 0; at < parent.children.size(); ++at) {
            const PlacedBlock& child = parent.children[at];
            const Box box = movedBy(child.box, origin);
            if (at > 0 && child.block->link == FlowLink::Shortcut) {
                add(TextMark{child.startsRow ? box.x + 40 : box.x - 10,
                             child.startsRow ? box.y - 4 : box.y + box.height / 2 + 4, "+", colours_.muted,
                             diagramSizes::label + 2, false, TextMark::Anchor::Middle});
            } else if (at > 0 && child.block->link != FlowLink::Beside) {
                drawArrow(movedBy(parent.children[at - 1].box, origin), box,
                          child.startsRow ? std::optional(origin.y + child.rowTop) : std::nullopt);
            }
            diagram_.blocks_.push_back({DiagramSpot::Kind::Block, child.block, box});
            if (child.block->isModule()) {
                drawModule(child, box);
            } else {
                drawGroup(child, box, ground);
            }
        }
    }

private:
    template <typename Mark>
    void add(Mark mark) {
        diagram_.drawing_.marks.emplace_back(std::move(mark));
    }

    Rgb hueOf(const Shade& shade) const {
        return shade.series ? colours_.series[*shade.series % colours_.series.size()] : colours_.muted;
    }

    Rgb cellColour(const Shade& shade) const {
        return blend(colours_.ground, hueOf(shade), shade.series ? 0.14 + 0.86 * shade.strength : 0.4);
    }

    /// `rowTop` is given where `to` starts a row.
    void drawArrow(const Box& from, const Box& to, std::optional<double> rowTop) {
        constexpr double wing = 3.5;
        const Rgb colour = colours_.muted;
        if (!rowTop) {
            const double y = to.y + to.height / 2;
            const double tip = to.x - 2;
            add(LineMark{{{from.x + from.width + 2, y}, {tip, y}}, colour});
            add(LineMark{{{tip - wing, y - wing}, {tip, y}, {tip - wing, y + wing}}, colour});
            return;
        }
        const double x = to.x + 40;
        const double start = x > from.x && x < from.x + from.width ? x : from.x + from.width / 2;
        const double turn = *rowTop - diagramSizes::rowGap / 2 - 1;
        const double tip = to.y - 1;
        add(LineMark{{{start, from.y + from.height}, {start, turn}, {x, turn}, {x, tip}}, colour});
        add(LineMark{{{x - wing, tip - wing}, {x, tip}, {x + wing, tip - wing}}, colour});
    }

    void addGrid(DiagramSpot::Kind kind, const StructureBlock& block, const Box& box, size_t columns) {
        const bool isOfExperts = kind == DiagramSpot::Kind::Expert;
        GridMark grid{box, columns, std::vector<Rgb>((isOfExperts ? block.expertWeights : block.instances).size())};
        for (size_t cell = 0; cell < grid.cells.size(); ++cell) {
            const BlockShading& shading = diagram_.shading_;
            grid.cells[cell] =
                cellColour(isOfExperts ? shading.ofExpert(block, cell) : shading.ofInstance(block, cell));
        }
        diagram_.grids_.push_back({kind, &block, box, diagram_.drawing_.marks.size()});
        add(std::move(grid));
    }

    void drawModule(const PlacedBlock& placed, const Box& box) {
        using namespace diagramSizes;
        const StructureBlock& block = *placed.block;
        const Shade shade = diagram_.shading_.ofModule(block);
        const double tint = shade.series ? 0.07 + 0.3 * shade.strength : 0.1;
        const Rgb fill = blend(colours_.ground, hueOf(shade), tint);
        add(BoxMark{box, fill, blend(colours_.ground, hueOf(shade), tint + 0.35), 5,
                    diagram_.describe(diagram_.blocks_.back())});
        double baseline = box.y + 16;
        add(TextMark{box.x + padding, baseline, placed.texts[0], colours_.text, label, true});
        baseline += 1;
        for (size_t line = 1; line < placed.texts.size(); ++line) {
            add(TextMark{box.x + padding, baseline += lineHeight, placed.texts[line], blend(colours_.text, fill, 0.2),
                         detail});
        }
        add(TextMark{box.x + box.width - padding, baseline, elided(shade.text, 8), colours_.text, detail, true,
                     TextMark::Anchor::End});
        if (block.instances.size() > 1) {
            addGrid(DiagramSpot::Kind::Instance, block, {box.x + padding, baseline + 4, box.width - 2 * padding, 7},
                    block.instances.size());
        }
    }

    void drawGroup(const PlacedBlock& placed, const Box& box, Rgb ground) {
        using namespace diagramSizes;
        const StructureBlock& block = *placed.block;
        const Rgb fill = blend(ground, colours_.muted, 0.05);
        const Rgb border = blend(colours_.line, colours_.muted, 0.2);
        // Folded layers look like a pile of cards.
        for (double offset = block.repeats > 1 ? 4 : 0; offset > 0; offset -= 2) {
            add(BoxMark{movedBy(box, {offset, offset}), fill, border, 7});
        }
        add(BoxMark{box, fill, border, 7, diagram_.describe(diagram_.blocks_.back())});
        add(TextMark{box.x + padding, box.y + 17, placed.texts[0], colours_.text, label, true});
        // Under another colouring, its share of the parameters would be read as that figure.
        const bool showsShare = diagram_.shading_.title().empty();
        if (showsShare) {
            add(TextMark{box.x + box.width - padding, box.y + 17, placed.texts[2], colours_.text, label, true,
                         TextMark::Anchor::End});
        }
        add(TextMark{box.x + box.width - padding - (showsShare ? share : 0), box.y + 17, placed.texts[1],
                     blend(colours_.muted, colours_.text, 0.4), detail, false, TextMark::Anchor::End});
        drawChildren(placed, box, fill);
        if (block.experts > 0) {
            const Box grid = movedBy(placed.grid, box);
            addGrid(DiagramSpot::Kind::Expert, block, grid, placed.gridColumns);
            add(TextMark{grid.x, grid.y + grid.height + lineHeight - 1, placed.texts[3], colours_.muted, detail});
        }
    }

    Diagram& diagram_;
    const DrawingColours& colours_;
};

WeightList DiagramSpot::weights() const {
    return kind == Kind::Block      ? block->weights()
           : kind == Kind::Instance ? block->instances[cell]
                                    : block->expertWeights[cell];
}

Diagram::Diagram(const StructurePtr& structure, BlockShading shading, const DrawingColours& colours, double width)
    : structure_(structure), shading_(std::move(shading)) {
    const double inner = width - 2 * diagramMargin;
    const PlacedBlock root = layOutStructure(*structure, inner);
    Painter painter(*this, colours);
    const Box legend = painter.drawLegend(inner);
    const Box origin{diagramMargin + 0.5, legend.y + legend.height + 9.5};
    painter.drawChildren(root, origin, colours.ground);
    drawing_.width = std::max(root.box.width, legend.width) + 2 * diagramMargin;
    drawing_.height = origin.y + root.box.height + diagramMargin - 0.5;
    drawing_.ground = colours.ground;
}

std::optional<DiagramSpot> Diagram::spotAt(double x, double y) const {
    const auto isUnder = [&](const DiagramSpot& spot) { return spot.box.contains(x, y); };
    if (const auto spot = std::ranges::find_if(grids_, isUnder); spot != grids_.end()) {
        const auto& grid = std::get<GridMark>(drawing_.marks[spot->cell]);
        const Box first = grid.boxOf(0, true);
        const size_t column = std::min(static_cast<size_t>((x - first.x) / first.width), grid.columns - 1);
        const size_t cell = static_cast<size_t>((y - first.y) / first.height) * grid.columns + column;
        const DiagramSpot found{spot->kind, spot->block, grid.boxOf(cell), cell};
        if (cell < grid.cells.size() && !found.weights().empty()) {
            return found;
        }
    }
    const auto innermost = std::find_if(blocks_.rbegin(), blocks_.rend(), isUnder);
    return innermost != blocks_.rend() ? std::optional(*innermost) : std::nullopt;
}

std::string Diagram::nameOf(const DiagramSpot& spot) const {
    const StructureBlock& block = *spot.block;
    const std::vector<Weight>& weights = structure_->model->weights;
    if (spot.kind == DiagramSpot::Kind::Expert) {
        return fmt::format("Expert {} in {}", spot.cell % static_cast<size_t>(block.experts),
                           weights[block.expertWeights[spot.cell].front()].name);
    }
    if (!spot.hasTensor()) {
        return block.label;
    }
    const std::string& name = weights[block.instances[spot.cell].front()].name;
    return spot.kind == DiagramSpot::Kind::Block && block.instances.size() > 1 ? withoutNumbers(name) : name;
}

std::string Diagram::describe(const DiagramSpot& spot) const {
    const StructureBlock& block = *spot.block;
    std::vector<std::string> parts{nameOf(spot)};
    Shade shade;
    if (spot.kind == DiagramSpot::Kind::Expert) {
        shade = shading_.ofExpert(block, spot.cell);
    } else if (spot.kind == DiagramSpot::Kind::Instance) {
        parts.push_back(block.shape);
        shade = shading_.ofInstance(block, spot.cell);
    } else {
        const std::string times = block.instances.size() > 1 ? fmt::format("{} of them: ", block.instances.size()) : "";
        parts.insert(parts.end(), {block.shape, times + structure_->figuresOf(block)});
        shade = block.isModule() ? shading_.ofModule(block) : Shade();
    }
    if (!shade.text.empty() && !shading_.title().empty()) {
        parts.push_back(fmt::format("{}: {}", shading_.title(), shade.text));
    }
    std::erase(parts, "");
    return join(parts, "  ·  ");
}

std::string Diagram::svg() const {
    return svgOf(drawing_, "The structure of " + modelTitle(structure_->model->container.path));
}

} // namespace ws
