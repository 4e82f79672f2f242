#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ws {

enum class Component : uint8_t {
    Main, ///< The language model, or all of a model that has no towers
    Vision,
    Audio,
    Projector,
    Draft, ///< Predicts further tokens for speculative decoding. transformers does not load it.
};

enum class Block : uint8_t {
    None,
    Embedding,
    Attention,
    CrossAttention,
    Recurrent,
    Mlp,
    Experts, ///< The routed ones
    SharedExperts,
    Router,
    LayerInput, ///< An embedding of each token for each layer, and what mixes it in
    Head,
};

/// What a tensor does within its block. A bias has the slot of its weight.
enum class Slot : uint8_t {
    Other,
    Tokens,
    Positions,
    Norm,
    State, ///< Sets how a recurrent state decays and is written, so its errors grow with the text
    Logits,
    // The rest are the matrices of linear layers.
    Query,
    Key,
    Value,
    QueryKeyValue,
    Latent,
    Input,
    Output,
    Gate,
    Up,
    GateUp,
    Down,
};

/// Where a tensor lies in its model.
struct Part {
    Block block = Block::None;
    Slot slot = Slot::Other;
    Component component = Component::Main;
    bool isKnown = false; ///< From its family's description. Otherwise it is inferred from its name and shape.

    bool is(Block inBlock, Slot inSlot) const { return block == inBlock && slot == inSlot; }
    bool isMatrix() const { return slot >= Slot::Query; }
    /// Whether pruning and quantization pass it over unless it is named.
    bool isLeftWhole() const {
        return component != Component::Main || block == Block::Router || slot == Slot::Norm || slot == Slot::State;
    }
};

/// Such as "attention.query", "router" or "vision.mlp.up". Empty where nothing is known or inferred.
std::string nameOfPart(const Part& part);
std::string_view blockName(Block block);

std::optional<Component> parseComponent(std::string_view name);
/// Of a name without a component.
std::optional<Part> parsePart(std::string_view name);

} // namespace ws
