#include "base/text.h"
#include "edit/structure/narrowing.h"

namespace ws {

Narrowing expertNarrowing(const Model& model, const Architecture& architecture, const Amount& amount) {
    const int64_t experts = architecture.size("experts");
    // Where a token first chooses among groups of experts, a group's place in the router says which it is.
    const int64_t partitions = std::max<int64_t>(architecture.size("expert_groups"), 1);
    const int64_t chosenGroups = partitions > 1 ? architecture.size("active_groups") : 1;
    std::map<std::string, AxisGroup, decltype(&naturalLess)> groups(naturalLess);
    for (const DescribedWeight& described :
         weightsOfBlocks(model, architecture.family(), {Block::Experts, Block::Router})) {
        const Weight& weight = model.weights[described.position];
        AxisGroup& group = groups
                               .try_emplace(described.row, AxisGroup{described.row, "expert", "layer", experts, 0,
                                                                     described.match.layer, 1, partitions})
                               .first->second;
        if (described.match.expert) {
            group.ownWeights.emplace(*described.match.expert, described.position);
        } else if (const std::optional<PlacedAxis> axis = findAxis(architecture, described.match, weight, "experts")) {
            group.members.push_back({described.position, axis->place});
            if (weight.part.block == Block::Router && weight.values->shape().size() == 2) {
                group.factors.push_back({group.members.back()});
            }
        }
    }
    if (groups.empty() || experts == 0) {
        refuse("it has none");
    }
    const int64_t kept = keptCount(amount, experts, "expert", [&](int64_t count) {
        return count % partitions == 0 && count / partitions >= 2 &&
               count / partitions * chosenGroups >= architecture.size("active_experts");
    });
    Narrowing narrowing{{}, architecture.with(architecture.keyOf("experts"), kept)};
    for (auto& [row, group] : groups) {
        if (group.factors.empty() || group.ownWeights.size() % static_cast<size_t>(experts) != 0 ||
            group.ownWeights.lower_bound(experts) != group.ownWeights.end()) {
            refuse("its layer {} does not have a router and the {} of its config", row, countOf(experts, "expert"));
        }
        group.kept = kept;
        narrowing.groups.push_back(std::move(group));
    }
    return narrowing;
}

} // namespace ws
