#include "edit/structure/axis_place.h"

namespace ws {
namespace {

/// All of a stack's shape must fit, since that is what shows the order of its dimensions.
void requireDescribedShape(const Architecture& architecture, const TensorMatch& match, const Weight& weight,
                           size_t dimension) {
    const Shape expected = architecture.shapeOf(match.dimensions(true), match.layer);
    Shape shape = weight.values->shape();
    if (weight.packing && weight.conv1d) {
        std::ranges::reverse(shape);
    }
    if (shape.size() != expected.size() ||
        (shape.size() > 2 ? shape != expected : shape[dimension] != expected[dimension])) {
        refuse("'{}' is {}, where the config calls for {}", weight.name, formatShape(shape), formatShape(expected));
    }
}

} // namespace

std::optional<PlacedAxis> findAxis(const Architecture& architecture, const TensorMatch& match, const Weight& weight,
                                   std::string_view kind) {
    const std::vector<JoinedAxes> dimensions = match.dimensions(true);
    const auto isOfKind = [&](const std::string& axis) { return axis.ends_with(kind); };
    for (size_t dimension = 0; dimension < dimensions.size(); ++dimension) {
        for (const AxisProduct& product : dimensions[dimension]) {
            const auto axis = std::ranges::find_if(product, isOfKind);
            if (axis == product.end()) {
                continue;
            }
            const bool isStack = dimension > 0 && hasAxis(dimensions.front(), "experts");
            // Where every run starts with the axis, each index has its part of all of them together.
            if (std::ranges::all_of(dimensions[dimension],
                                    [&](const AxisProduct& run) { return run.size() > 1 && run.front() == *axis; })) {
                requireDescribedShape(architecture, match, weight, dimension);
                return PlacedAxis{
                    *axis,
                    {dimension,
                     architecture.lengthOf(dimensions[dimension], match.layer) / architecture.size(*axis, match.layer),
                     true, isStack ? weight.values->shape().front() : 1}};
            }
            if (dimensions[dimension].size() > 1 || (axis != product.begin() && axis + 1 != product.end())) {
                refuse("'{}' joins the axis {} with others", weight.name, *axis);
            }
            requireDescribedShape(architecture, match, weight, dimension);
            AxisProduct others = product;
            std::erase(others, *axis);
            return PlacedAxis{*axis,
                              {dimension, architecture.lengthOf({others}, match.layer), false,
                               isStack ? weight.values->shape().front() : 1}};
        }
    }
    return std::nullopt;
}

} // namespace ws
