#include "edit/structure/narrowing.h"

#include <numeric>

namespace ws {
namespace {

/// The weights that share the hidden channels of one MLP, one expert, or one stack of experts.
struct Mlp {
    struct Projection {
        std::optional<AxisGroup::Member> matrix{};
        std::optional<AxisGroup::Member> bias{}; ///< Only one with an entry for each channel
    };

    DescribedWeight first;
    std::string axis; ///< Of its channels, in the description
    std::map<Slot, Projection> projections{};
};

std::vector<Mlp> findMlps(const Model& model, const Architecture& architecture) {
    std::map<std::tuple<std::string, Block, std::optional<int64_t>>, size_t> positions;
    std::vector<Mlp> mlps;
    for (const DescribedWeight& described :
         weightsOfBlocks(model, architecture.family(), {Block::Mlp, Block::Experts, Block::SharedExperts})) {
        const Weight& weight = model.weights[described.position];
        const TensorMatch& match = described.match;
        const std::optional<PlacedAxis> axis = findAxis(architecture, match, weight, "mlp");
        if (!axis) {
            continue;
        }
        const Part& part = match.row->part;
        const auto [position, isNew] =
            positions.try_emplace({described.layerName, part.block, match.expert}, mlps.size());
        if (isNew) {
            mlps.push_back({described, axis->name});
        }
        Mlp::Projection& projection = mlps[position->second].projections[part.slot];
        std::optional<AxisGroup::Member>& member =
            match.isBias || match.row->role == Role::Bias ? projection.bias : projection.matrix;
        if (member) {
            refuse("'{}' and '{}' are the same part", model.weights[member->weight].name, weight.name);
        }
        member = AxisGroup::Member{described.position, axis->place};
    }
    return mlps;
}

/// The config with the amount taken from each key that sets a width. Several widths may follow from one key.
Architecture withNarrowerMlps(const Architecture& architecture, const std::vector<Mlp>& mlps, const NarrowStep& step) {
    std::map<std::string, int64_t> widths;
    std::set<std::string> ofExperts;
    for (const Mlp& mlp : mlps) {
        const std::string key = architecture.keyOf(mlp.axis);
        if (key.empty()) {
            refuse("its config has no key for their width");
        }
        if (mlp.first.match.row->part.block == Block::Experts) {
            ofExperts.insert(key);
        }
        if (!widths.contains(key)) {
            const Json stated = architecture.setting(key);
            widths[key] = asSize(&stated).value_or(architecture.size(mlp.axis, mlp.first.match.layer));
        }
    }
    Architecture narrowed = architecture;
    for (const auto& [key, width] : widths) {
        // transformers multiplies experts with a kernel that takes only rows of whole 16 bytes.
        constexpr int64_t alignment = 8;
        NarrowStep aligned = step;
        aligned.multiple =
            ofExperts.contains(key) && width % alignment == 0 ? std::lcm(step.multiple, alignment) : step.multiple;
        narrowed = narrowed.with(key, keptWidth(aligned, width));
    }
    return narrowed;
}

AxisGroup groupOfMlp(const Mlp& mlp, const Architecture& architecture, const Architecture& narrowed) {
    const TensorMatch& match = mlp.first.match;
    const Block block = match.row->part.block;
    const auto has = [&](Slot slot) { return mlp.projections.contains(slot); };
    AxisGroup group{mlp.first.row + (match.expert                    ? fmt::format(".{}", *match.expert)
                                     : block == Block::SharedExperts ? ".shared"
                                                                     : ""),
                    "hidden channel",
                    block == Block::Mlp       ? "MLP"
                    : block == Block::Experts ? "expert"
                                              : "shared expert",
                    architecture.size(mlp.axis, match.layer),
                    narrowed.size(mlp.axis, match.layer),
                    match.layer};
    for (const auto& [slot, projection] : mlp.projections) {
        if (!projection.matrix || !has(Slot::Down) || (!has(Slot::Up) && !has(Slot::GateUp))) {
            refuse("a matrix of the {} is missing in '{}'", blockName(block), mlp.first.layerName);
        }
        group.members.push_back(*projection.matrix);
        group.factors.push_back({*projection.matrix});
        if (projection.bias) {
            group.members.push_back(*projection.bias);
            group.factors.back().bias = projection.bias->weight;
        }
        if (slot == Slot::Down) {
            group.next = projection.matrix->weight;
            group.slices = projection.matrix->place.experts;
        }
    }
    return group;
}

} // namespace

Narrowing mlpNarrowing(const Model& model, const Architecture& architecture, const NarrowStep& step) {
    const std::vector<Mlp> mlps = findMlps(model, architecture);
    if (mlps.empty()) {
        refuse("it has none");
    }
    const Architecture narrowed = withNarrowerMlps(architecture, mlps, step);
    std::vector<AxisGroup> groups(mlps.size());
    std::ranges::transform(mlps, groups.begin(),
                           [&](const Mlp& mlp) { return groupOfMlp(mlp, architecture, narrowed); });
    return {std::move(groups), narrowed};
}

} // namespace ws
