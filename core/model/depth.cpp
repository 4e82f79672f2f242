#include "model/depth.h"

#include <set>
#include <unordered_map>

namespace ws {
namespace {

/// "encoder.stages.2.layers.5.conv.weight" is in the block "encoder.stages.2.layers.5" of the stack "encoder.stages",
/// and plays the part "conv.weight".
struct Placed {
    std::string stack;
    std::string block;
    std::string part;
};

std::string withoutDigits(std::string text) {
    std::erase_if(text, [](char character) { return character >= '0' && character <= '9'; });
    return text;
}

std::optional<Placed> placeOf(const std::string& name) {
    const std::vector<std::string> parts = split(name, '.');
    const auto isNumber = [](const std::string& part) { return parseSize(part).has_value(); };
    const auto number = std::ranges::find_if(parts, isNumber);
    if (parts.end() - number < 2) {
        return std::nullopt;
    }
    // Vision models number their stages, and then the blocks in each.
    auto rest = number + 1;
    if (parts.end() - rest > 1 && isNumber(rest[0])) {
        rest += 1;
    } else if (parts.end() - rest > 2 && isOneOf(rest[0], {"layers", "blocks", "resnets"}) && isNumber(rest[1])) {
        rest += 2;
    }
    std::vector<std::string> part(rest, parts.end());
    for (size_t index = 1; index < part.size(); ++index) {
        if (part[index - 1].ends_with("experts") && isNumber(part[index])) {
            part[index] = "*";
        }
    }
    return Placed{withoutDigits(join({parts.begin(), number}, ".")), join({parts.begin(), rest}, "."), join(part, ".")};
}

/// What tells a stack from the others: "encoder" for "model.encoder.layers" beside "model.decoder.layers".
std::string distinctionOf(const std::string& stack, const std::set<std::string>& stacks) {
    constexpr size_t mostCompared = 64;
    if (stacks.size() > mostCompared) {
        return stack;
    }
    std::vector<std::string> parts = split(stack, '.');
    std::erase_if(parts, [&](const std::string& part) {
        return std::ranges::all_of(
            stacks, [&](const std::string& other) { return contains("." + other + ".", "." + part + "."); });
    });
    if (parts.size() > 1 && isOneOf(parts.back(), {"layers", "layer", "blocks", "block"})) {
        parts.pop_back();
    }
    return join(parts, ".");
}

} // namespace

std::vector<WeightKind> kindsByDepth(const Model& model) {
    std::vector<std::pair<std::string, WeightKind>> found; // With its stack
    std::unordered_map<std::string, size_t> positions;
    std::unordered_map<std::string, std::unordered_map<std::string, int64_t>> depths;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        const std::optional<Placed> placed = isParameter(weight.role) ? placeOf(weight.name) : std::nullopt;
        if (!placed) {
            continue;
        }
        auto& blocks = depths[placed->stack];
        const int64_t depth = blocks.try_emplace(placed->block, std::ssize(blocks)).first->second;
        const auto [position, isNew] = positions.try_emplace(placed->stack + "#" + placed->part, found.size());
        if (isNew) {
            const std::string label = placed->part.ends_with(".weight") ? moduleOf(placed->part) : placed->part;
            found.emplace_back(placed->stack, WeightKind{label, weight.role, {}});
        }
        found[position->second].second.members.push_back({depth, index});
    }
    // A lone numbered module, such as "classifier.1", is no stack beside a real one.
    if (std::ranges::any_of(depths, [](const auto& stack) { return stack.second.size() > 1; })) {
        std::erase_if(found, [&](const auto& each) { return depths[each.first].size() == 1; });
    }
    std::set<std::string> stacks;
    for (const auto& [stack, kind] : found) {
        stacks.insert(stack);
    }
    std::vector<WeightKind> kinds;
    for (auto& [stack, kind] : found) {
        if (const std::string distinction = distinctionOf(stack, stacks); !distinction.empty()) {
            kind.label.insert(0, distinction + " ");
        }
        kinds.push_back(std::move(kind));
    }
    return kinds;
}

} // namespace ws
