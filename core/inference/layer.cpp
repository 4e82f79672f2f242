#include "inference/layer.h"

#include "inference/blocks/blocks.h"

namespace ws {
namespace {

struct Branch {
    std::optional<Norm> norm;
    BlockFunction block;
    std::optional<Norm> outputNorm;
};

/// Adds the sum of its branches to the states.
struct Sublayer {
    std::optional<Norm> norm{};
    std::vector<Branch> branches{};
    std::optional<Norm> outputNorm{};
    std::optional<Norm> sumNorm{};
    double scale = 1;
    bool addsOneProjection = false; ///< Nothing lies between one linear layer and the residual sum

    void run(Pass& pass, bool isLast) const {
        Session& session = pass.session;
        const Array residual = pass.states.values;
        pass.residual = {};
        if (addsOneProjection && pass.observer != nullptr) {
            const Array& shift = pass.observer->outputShift;
            pass.residual = (shift && isLast && !sumNorm ? residual + shift : residual) * (1 / scale);
        }
        const Array input = normalized(norm, session, residual);
        Array sum;
        for (const Branch& branch : branches) {
            const Array output =
                normalized(branch.outputNorm, session, branch.block(pass, normalized(branch.norm, session, input)));
            sum = sum ? sum.call("add_.Tensor", {output}) : output;
            session.releaseWeights();
        }
        sum = (normalized(outputNorm, session, sum) * scale).call("add_.Tensor", {residual});
        pass.states.values = normalized(sumNorm, session, sum);
    }
};

BlockFunction buildBlock(const LayerSource& layer, Block block, const std::optional<LayerInputs>& inputs) {
    switch (block) {
    case Block::Attention:
        return layer.holds("kv_latent") ? latentAttentionBlock(layer) : attentionBlock(layer);
    case Block::Recurrent:
        return layer.holds("recurrence == 'delta_rule'") ? deltaRuleBlock(layer) : stateSpaceBlock(layer);
    case Block::Mlp:
        return FeedForward(layer, "mlp");
    case Block::Experts:
        return expertsBlock(layer);
    case Block::SharedExperts:
        return sharedExpertsBlock(layer);
    default:
        if (block != Block::LayerInput || !inputs) {
            throw std::logic_error("A description's sublayers name a block that cannot be run.");
        }
        return layerInputBlock(layer, *inputs);
    }
}

Sublayer composeSublayer(const LayerSource& layer, const Json& described, const std::optional<LayerInputs>& inputs) {
    const auto normOf = [&](const Json& owner, const char* key) {
        const std::string row = asText(member(owner, key));
        return row.empty() ? std::nullopt : layer.normIfDescribed(layer.table.useOf(row));
    };
    Sublayer sublayer;
    if (const std::string when = asText(member(described, "when")); !when.empty() && !layer.holds(when)) {
        return sublayer;
    }
    for (const Json& branch : described.at("blocks")) {
        const Block block =
            parsePart(asText(branch.is_string() ? &branch : member(branch, "block"))).value_or(Part()).block;
        if (layer.architecture().hasBlock(block, layer.number)) {
            sublayer.branches.push_back(
                {normOf(branch, "norm"), buildBlock(layer, block, inputs), normOf(branch, "output_norm")});
            sublayer.addsOneProjection =
                sublayer.branches.size() == 1 && block != Block::Experts && !sublayer.branches.back().outputNorm;
        }
    }
    if (!sublayer.branches.empty()) {
        sublayer.norm = normOf(described, "norm");
        sublayer.outputNorm = normOf(described, "output_norm");
        sublayer.sumNorm = normOf(described, "sum_norm");
        sublayer.scale = layer.numberOr("residual_scale", 1);
        sublayer.addsOneProjection = sublayer.addsOneProjection && !sublayer.outputNorm;
    }
    return sublayer;
}

} // namespace

int64_t NetworkLayer::weightsPerToken() const {
    int64_t weights = 1;
    for (const Module& module : modules) {
        weights += module.weight->elements() / (module.part.block == Block::Experts ? 8 : 1);
    }
    return weights;
}

std::vector<NetworkLayer> composeLayers(ModuleTable& table) {
    const Architecture& architecture = table.architecture();
    std::optional<LayerInputs> inputs;
    if (architecture.hasBlock(Block::LayerInput, 0)) {
        inputs.emplace(LayerSource{table, ModuleTable::outside});
    }
    std::vector<Module> shared = table.collect();
    for (Module& module : shared) {
        module.part.slot = Slot::Other;
    }
    std::vector<NetworkLayer> layers;
    for (int64_t number = 0, depth = positiveSize(architecture, "layers"); number < depth; ++number) {
        const LayerSource layer{table, number};
        std::vector<Sublayer> sublayers;
        for (const Json& described : architecture.family().fact("/sublayers")) {
            if (Sublayer sublayer = composeSublayer(layer, described, inputs); !sublayer.branches.empty()) {
                sublayers.push_back(std::move(sublayer));
            }
        }
        const Module scale = layer.takeIfDescribed("layer_scale");
        std::vector<Module> modules = table.collect();
        modules.insert(modules.end(), shared.begin(), shared.end());
        // Networks are copied, and a layer may have hundreds of experts.
        layers.push_back(
            {std::move(modules),
             [all = std::make_shared<const std::vector<Sublayer>>(std::move(sublayers)), scale](Pass& pass) {
                 for (const Sublayer& sublayer : *all) {
                     sublayer.run(pass, &sublayer == &all->back());
                 }
                 pass.states.values = scale ? pass.states.values * pass.vectorOf(scale) : pass.states.values;
             }});
    }
    return layers;
}

} // namespace ws
