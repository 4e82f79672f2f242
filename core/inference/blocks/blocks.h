#pragma once

// The blocks that layers are composed of. Each reads its settings from the family's description and takes its modules
// when it is built, so that what cannot be run is refused before anything is loaded.

#include "architecture/config_values.h"
#include "inference/module_table.h"
#include "inference/pass.h"

namespace ws {

/// Gives a row of output for each row of input, in an array of its own.
using BlockFunction = std::function<Array(const Pass&, const Array& input)>;

/// LayerNorm or RMSNorm, over runs as long as its weight. Without one it is over the last dimension.
struct Norm {
    Module module{};
    double epsilon = 0;
    bool centers = false;
    bool addsOne = false; ///< To the stored weight

    Array operator()(Session& session, const Array& input) const;
};

/// Leaves the input as it is where there is no norm.
Array normalized(const std::optional<Norm>& norm, Session& session, const Array& input);

/// It overwrites its input.
using Activation = Array (*)(const Array&);

/// One layer of a model, or what lies outside the layers, as a block's builder sees it.
struct LayerSource {
    ModuleTable& table;
    int64_t number;

    const Architecture& architecture() const { return table.architecture(); }
    bool isGguf() const { return table.naming() == Naming::Gguf; }
    /// These three read the description's axes and settings. Sizes and numbers are positive.
    bool holds(const std::string& name) const { return architecture().holds(name, settingsLayer()); }
    int64_t size(const std::string& name) const { return positiveSize(architecture(), name, settingsLayer()); }
    double numberOr(const std::string& name, double fallback) const;
    Activation activation() const;

    Module take(const std::string& use) const { return table.take(use, number); }
    /// Empty where the description gives the layer none.
    Module takeIfDescribed(const std::string& use) const { return table.describes(use, number) ? take(use) : Module(); }
    /// Of the family's kind, without a weight.
    Norm plainNorm() const;
    std::optional<Norm> normIfDescribed(const std::string& use) const;

private:
    int64_t settingsLayer() const { return std::max<int64_t>(number, 0); }
};

/// The matrices of a dense MLP, of one expert, or of a stack of experts.
struct FeedForward {
    Module gate{};
    Module up{}; ///< With the gate too, if it is fused
    Module down{};
    Activation activation = nullptr;
    double swigluLimit = 0; ///< For the clamped variant of SwiGLU, and else 0
    double swigluAlpha = 1;

    /// `block` is "mlp", "experts" or "shared_experts".
    FeedForward(const LayerSource& layer, const std::string& block, std::optional<int64_t> expert = std::nullopt);

    /// Overwrites the projections. `gates` is empty if there are none, or `inner` holds them too.
    Array activated(Array gates, Array inner) const;
    FeedForward ofSlice(int64_t expert) const;
    Array operator()(const Pass& pass, const Array& input) const;
};

BlockFunction attentionBlock(const LayerSource& layer);
BlockFunction latentAttentionBlock(const LayerSource& layer);
BlockFunction deltaRuleBlock(const LayerSource& layer);
BlockFunction stateSpaceBlock(const LayerSource& layer);
BlockFunction expertsBlock(const LayerSource& layer);
BlockFunction sharedExpertsBlock(const LayerSource& layer);

/// The tables that give every layer an input of its own for each token.
struct LayerInputs {
    Module tokens;
    Module projection;
    std::optional<Norm> norm;

    explicit LayerInputs(const LayerSource& outside);
};

BlockFunction layerInputBlock(const LayerSource& layer, const LayerInputs& inputs);

/// `cap * tanh(values / cap)`, in place. A cap of 0 does nothing.
Array softCapped(const Array& values, double cap);

} // namespace ws
