#include "architecture/part.h"

#include "base/text.h"

#include <algorithm>
#include <array>

namespace ws {
namespace {

constexpr auto componentNames = std::to_array<std::string_view>({"", "vision", "audio", "projector", "draft"});
constexpr auto blockNames =
    std::to_array<std::string_view>({"", "embedding", "attention", "cross_attention", "recurrent", "mlp", "experts",
                                     "shared_experts", "router", "layer_input", "head"});
constexpr auto slotNames =
    std::to_array<std::string_view>({"", "tokens", "positions", "norm", "state", "logits", "query", "key", "value",
                                     "query_key_value", "latent", "input", "output", "gate", "up", "gate_up", "down"});

} // namespace

std::string_view blockName(Block block) {
    return blockNames[static_cast<size_t>(block)];
}

std::string nameOfPart(const Part& part) {
    std::string name;
    for (const std::string_view word : {componentNames[static_cast<size_t>(part.component)], blockName(part.block),
                                        slotNames[static_cast<size_t>(part.slot)]}) {
        name.append(name.empty() || word.empty() ? "" : ".").append(word);
    }
    return name;
}

std::optional<Component> parseComponent(std::string_view name) {
    const auto* found = std::find(componentNames.begin() + 1, componentNames.end(), name);
    return found != componentNames.end() ? std::optional(static_cast<Component>(found - componentNames.begin()))
                                         : std::nullopt;
}

std::optional<Part> parsePart(std::string_view name) {
    Part part;
    for (const std::string& word : split(name, '.')) {
        if (const auto* block = std::ranges::find(blockNames, word); block != blockNames.end()) {
            part.block = static_cast<Block>(block - blockNames.begin());
        } else if (const auto* slot = std::ranges::find(slotNames, word); slot != slotNames.end()) {
            part.slot = static_cast<Slot>(slot - slotNames.begin());
        } else {
            return std::nullopt;
        }
    }
    return part;
}

} // namespace ws
