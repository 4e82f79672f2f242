#include "edit/structure/mlps.h"

namespace ws {
namespace {

bool mayBeInMlp(const Weight& weight) {
    const Part& part = weight.part;
    return !weight.isDropped && weight.role != Role::Optimizer && weight.role != Role::Ema &&
           (part.component == Component::Main || part.component == Component::Draft) &&
           (part.block == Block::Mlp || part.block == Block::Experts || part.block == Block::SharedExperts);
}

/// Draft layers have the config's sizes too, and may lie under a module of their own.
std::optional<TensorMatch> matchWithDrafts(const Family& family, const Weight& weight) {
    std::optional<TensorMatch> match = family.match(weight.name);
    const size_t start = weight.name.find('.') + 1;
    if (!match && weight.part.component == Component::Draft) {
        match = family.match(std::string_view(weight.name).substr(start));
        if (match) {
            match->layerNumberAt += start;
        }
    }
    return match;
}

void requireWholeMlp(const Mlp& mlp, const std::string& layerName) {
    const auto has = [&](Slot slot) { return mlp.projections.contains(slot); };
    const auto hasMatrix = [](const auto& entry) { return entry.second.matrix.has_value(); };
    if (!has(Slot::Down) || !(has(Slot::Up) || has(Slot::GateUp)) || !std::ranges::all_of(mlp.projections, hasMatrix)) {
        refuse("a matrix of the {} is missing in '{}'", blockName(mlp.block), layerName);
    }
}

} // namespace

std::vector<Mlp> findMlps(const Model& model, const Architecture& architecture) {
    std::map<std::tuple<std::string, Block, std::optional<int64_t>>, size_t> positions;
    std::vector<Mlp> mlps;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        if (!mayBeInMlp(weight) || isQuantizationSideData(weight.name)) {
            continue;
        }
        const std::optional<TensorMatch> match = matchWithDrafts(architecture.family(), weight);
        if (!match) {
            refuse("it is not known how to narrow '{}'", weight.name);
        }
        const std::optional<PlacedAxis> axis = findAxis(architecture, *match, weight, "mlp");
        if (!axis) {
            continue;
        }
        const Part& part = match->row->part;
        const std::string layerName = weight.name.substr(0, weight.name.find('.', match->layerNumberAt));
        const auto [position, isNew] = positions.try_emplace({layerName, part.block, match->expert}, mlps.size());
        if (isNew) {
            mlps.push_back({axis->name, match->layer, part.block});
        }
        Mlp::Projection& projection = mlps[position->second].projections[part.slot];
        std::optional<Mlp::Member>& member =
            match->isBias || match->row->role == Role::Bias ? projection.bias : projection.matrix;
        if (member) {
            refuse("'{}' and '{}' are the same part", model.weights[member->weight].name, weight.name);
        }
        member = Mlp::Member{index, axis->place};
    }
    for (const auto& [key, position] : positions) {
        requireWholeMlp(mlps[position], std::get<0>(key));
    }
    return mlps;
}

} // namespace ws
