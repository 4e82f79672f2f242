#include "study/size_allocation.h"

#include <algorithm>
#include <optional>
#include <queue>

namespace ws {
namespace {

struct Upgrade {
    double gainPerByte;
    size_t group;
    size_t choice;

    auto operator<=>(const Upgrade&) const = default;
};

std::optional<Upgrade> bestUpgrade(const TypeOptions& options, const Allocation& now, size_t group, int64_t budget) {
    const TypeOption& current = options[group][now.choices[group]];
    std::optional<Upgrade> best;
    for (size_t choice = 0; choice < options[group].size(); ++choice) {
        const TypeOption& other = options[group][choice];
        const int64_t added = other.bytes - current.bytes;
        const double gain = (current.damage - other.damage) / static_cast<double>(std::max<int64_t>(added, 1));
        if (added >= 0 && added <= budget - now.bytes && gain > 0 && (!best || gain > best->gainPerByte)) {
            best = {gain, group, choice};
        }
    }
    return best;
}

} // namespace

Allocation allocateBytes(const TypeOptions& options, int64_t budget) {
    Allocation result;
    for (const std::vector<TypeOption>& own : options) {
        const auto smallest = std::ranges::min_element(own, {}, &TypeOption::bytes);
        result.choices.push_back(static_cast<size_t>(smallest - own.begin()));
        result.bytes += smallest->bytes;
    }
    std::priority_queue<Upgrade> upgrades;
    const auto offer = [&](size_t group) {
        if (const std::optional<Upgrade> upgrade = bestUpgrade(options, result, group, budget)) {
            upgrades.push(*upgrade);
        }
    };
    for (size_t group = 0; group < options.size(); ++group) {
        offer(group);
    }
    while (!upgrades.empty()) {
        const Upgrade next = upgrades.top();
        upgrades.pop();
        const int64_t added =
            options[next.group][next.choice].bytes - options[next.group][result.choices[next.group]].bytes;
        if (added <= budget - result.bytes) {
            result.choices[next.group] = next.choice;
            result.bytes += added;
        }
        offer(next.group);
    }
    for (size_t group = 0; group < options.size(); ++group) {
        result.damage += options[group][result.choices[group]].damage;
    }
    return result;
}

} // namespace ws
