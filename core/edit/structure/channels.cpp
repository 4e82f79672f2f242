#include "edit/structure/narrowing.h"

namespace ws {

Narrowing channelNarrowing(Job& job, const Model& model, const NarrowStep& step) {
    const std::vector<ResidualBlock> blocks =
        exampleKindOf(model) ? encoderOf(job, model).blocks : std::vector<ResidualBlock>();
    if (blocks.empty()) {
        refuse("it is not a residual network of convolutions");
    }
    const auto sibling = [&](size_t position, const char* name) {
        return static_cast<size_t>(&model.require(siblingOf(model.weights[position].name, name)) -
                                   model.weights.data());
    };
    Narrowing narrowing;
    for (size_t number = 0; number < blocks.size(); ++number) {
        const std::vector<NormedConvolution>& path = blocks[number].path;
        for (size_t index = 0; index + 1 < path.size(); ++index) {
            const Module& norm = path[index].norm;
            const NormedConvolution& next = path[index + 1];
            if (next.convolution.groups > 1) {
                refuse("its convolutions are grouped, which is not implemented");
            }
            const Module& reader = next.convolution.module;
            const int64_t width = norm.weight->elements();
            AxisGroup group{
                fmt::format("{}.{}", number, index), "channel", "convolution", width, keptWidth(step, width),
                static_cast<int64_t>(number)};
            group.members = {{path[index].convolution.module.position},
                             {norm.position},
                             {norm.biasPosition},
                             {sibling(norm.position, "running_mean")},
                             {sibling(norm.position, "running_var")},
                             {reader.position, {1}}};
            group.factors = {{{norm.position}, norm.biasPosition}, {group.members.back()}};
            group.next = reader.position;
            group.nextInputs = {reader.inputs() / width, next.norm.weight, next.variances};
            narrowing.groups.push_back(std::move(group));
        }
    }
    return narrowing;
}

} // namespace ws
