#include "study/diagram/layout.h"

#include <cmath>

namespace ws {
namespace {

namespace sizes = diagramSizes;

constexpr size_t longestLabel = 30;

std::string labelOf(const StructureBlock& block) {
    return elided(block.label, longestLabel) + (block.repeats > 1 ? fmt::format("  × {}", block.repeats) : "");
}

std::string operationsText(const StructureBlock& block) {
    return block.operations > 0 ? formatShortCount(block.operations.value_or(0)) + " ops" : "";
}

PlacedBlock placeModule(const StructureBlock& block) {
    // The colouring's figure shares the last line.
    constexpr double figureRoom = 46;
    constexpr double stripRoom = 7;
    PlacedBlock placed{&block};
    placed.texts = {labelOf(block), elided(block.shape, longestLabel),
                    block.isTied ? "tied weights"
                                 : formatShortCount(block.parameters) + " · " + formatBytes(block.bytes),
                    operationsText(block)};
    const double widest =
        std::max({textWidth(placed.texts[0], sizes::label), textWidth(placed.texts[1], sizes::detail),
                  textWidth(placed.texts[2], sizes::detail), textWidth(placed.texts[3], sizes::detail) + figureRoom});
    placed.box.width = std::ceil(widest) + 2 * sizes::padding;
    placed.box.height = 4 * sizes::lineHeight + 11 + (block.instances.size() > 1 ? stripRoom : 0);
    return placed;
}

/// A row for each folded layer, or else the one layer's experts wrapped. It goes beside the modules if there is room.
void placeExperts(const ModelStructure& structure, PlacedBlock& placed, Box& content, double width) {
    const StructureBlock& block = *placed.block;
    const auto layers = std::ssize(block.instances);
    const int64_t columns = layers > 1 ? block.experts : std::min<int64_t>(block.experts, block.experts > 64 ? 32 : 16);
    const auto rows = static_cast<double>(ceilDiv(layers * block.experts, columns));
    const auto cell = [](double room, double count) { return std::clamp(std::floor(room / count), 2.0, 12.0); };
    const std::string caption =
        fmt::format("{}{}{}", countOf(block.experts, "expert"),
                    structure.activeExperts > 0 ? fmt::format(", {} a token", structure.activeExperts) : "",
                    layers > 1 ? "; a row for each layer" : "");
    const auto across = static_cast<double>(columns);
    Box grid{content.width + 14, 0, across * cell(200, across), rows * cell(96, rows)};
    const double needed = std::max(grid.width, textWidth(caption, sizes::detail));
    if (grid.x + needed > width) {
        grid.x = 0;
        grid.y = content.height + sizes::padding;
    }
    content = {0, 0, std::max(content.width, grid.x + needed),
               std::max(content.height, grid.y + grid.height + sizes::lineHeight)};
    placed.grid = {grid.x + sizes::padding, grid.y + sizes::header, grid.width, grid.height};
    placed.gridColumns = static_cast<size_t>(columns);
    placed.texts.push_back(caption);
}

PlacedBlock placeBlock(const ModelStructure& structure, const StructureBlock& block, double width);

/// Returns the size that they take.
Box placeChildren(const ModelStructure& structure, PlacedBlock& placed, double left, double top, double width) {
    constexpr double arrowGap = 20;
    constexpr double besideGap = 5;
    std::vector<PlacedBlock>& children = placed.children;
    for (const StructureBlock& child : placed.block->children) {
        children.push_back(placeBlock(structure, child, width));
    }
    const auto gapBefore = [](const PlacedBlock& child) {
        return child.block->link == FlowLink::Beside ? besideGap : arrowGap;
    };
    Box content;
    for (size_t first = 0, end = 0; first < children.size(); first = end) {
        double right = children[first].box.width;
        double height = children[first].box.height;
        children[first].startsRow = true;
        children[first].box.x = left;
        for (end = first + 1; end < children.size(); ++end) {
            PlacedBlock& next = children[end];
            if (next.block->isSection || children[end - 1].block->isSection || next.block->link == FlowLink::Sublayer ||
                right + gapBefore(next) + next.box.width > width) {
                break;
            }
            next.box.x = left + right + gapBefore(next);
            right += gapBefore(next) + next.box.width;
            height = std::max(height, next.box.height);
        }
        content.height += first == 0 ? 0 : children[first].block->link == FlowLink::Beside ? besideGap : sizes::rowGap;
        for (size_t at = first; at < end; ++at) {
            children[at].rowTop = top + content.height;
            children[at].box.y = children[at].rowTop + std::floor((height - children[at].box.height) / 2);
        }
        content = {0, 0, std::max(content.width, right), content.height + height};
    }
    return content;
}

PlacedBlock placeBlock(const ModelStructure& structure, const StructureBlock& block, double width) {
    if (block.isModule()) {
        return placeModule(block);
    }
    PlacedBlock placed{&block};
    const std::string operations = operationsText(block);
    placed.texts = {labelOf(block),
                    fmt::format("{} · {}{}{}", formatShortCount(block.parameters), formatBytes(block.bytes),
                                operations.empty() ? "" : " · ", operations),
                    formatPercent(block.parameters, structure.root.parameters)};
    const double inner = width - 2 * sizes::padding;
    Box content = placeChildren(structure, placed, sizes::padding, sizes::header, inner);
    if (block.experts > 0) {
        placeExperts(structure, placed, content, inner);
    }
    const double header =
        textWidth(placed.texts[0], sizes::label) + 16 + sizes::share + textWidth(placed.texts[1], sizes::detail);
    placed.box.width = std::ceil(std::max(content.width, header)) + 2 * sizes::padding;
    placed.box.height = sizes::header + content.height + sizes::padding;
    return placed;
}

/// Sections that follow each other get one width.
void stretchSections(PlacedBlock& placed, double width) {
    for (PlacedBlock& child : placed.children) {
        child.box.width = child.block->isSection ? width : child.box.width;
        stretchSections(child, child.box.width - 2 * sizes::padding);
    }
}

} // namespace

PlacedBlock layOutStructure(const ModelStructure& structure, double width) {
    PlacedBlock root{&structure.root};
    root.box = placeChildren(structure, root, 0, 0, width);
    stretchSections(root, root.box.width);
    return root;
}

} // namespace ws
