#include "analysis/compare/matching.h"

#include <unordered_map>

namespace ws {
namespace {

using Names = std::vector<std::string>;
using Matches = std::vector<std::optional<size_t>>;

Names namesOf(const Model& model, std::string (*spell)(const std::string&)) {
    Names names(model.weights.size());
    std::ranges::transform(model.weights, names.begin(), spell, &Weight::name);
    return names;
}

/// Without what DDP, FSDP, torch.compile, PEFT and training scripts put in.
std::string unwrapped(const std::string& name) {
    std::vector<std::string> parts = split(name, '.');
    const std::string leaf = parts.back();
    parts.pop_back();
    std::erase_if(parts, [](const std::string& part) {
        return isOneOf(part,
                       {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "base_layer"});
    });
    parts.erase(parts.begin(), std::ranges::find_if_not(parts, [](const std::string& part) {
                    return isWrapperKey(part) || part == "base_model";
                }));
    // Old files call a norm's parameters gamma and beta.
    const bool isNorm = contains(name, "LayerNorm.");
    parts.push_back(isNorm && leaf == "gamma" ? "weight" : isNorm && leaf == "beta" ? "bias" : leaf);
    return join(parts, ".");
}

/// Adds the pairs of unmatched weights whose names agree, where no other has that name.
void matchEqual(const Names& before, const Names& after, Matches& matches) {
    std::vector<bool> isTaken(before.size());
    std::unordered_map<std::string_view, std::array<std::vector<size_t>, 2>> bearers;
    for (size_t index = 0; index < after.size(); ++index) {
        if (const std::optional<size_t> match = matches[index]) {
            isTaken[*match] = true;
        } else {
            bearers[after[index]][1].push_back(index);
        }
    }
    for (size_t index = 0; index < before.size(); ++index) {
        if (const auto found = bearers.find(before[index]); !isTaken[index] && found != bearers.end()) {
            found->second[0].push_back(index);
        }
    }
    for (const auto& [name, sides] : bearers) {
        if (sides[0].size() == 1 && sides[1].size() == 1) {
            matches[sides[1][0]] = sides[0][0];
        }
    }
}

/// Without the first part that most parameters share, such as "transformer.".
Names withoutBackbone(const Model& model, Names names) {
    std::map<std::string, int64_t> uses;
    for (size_t index = 0; index < names.size(); ++index) {
        uses[names[index].substr(0, names[index].find('.') + 1)] += isParameter(model.weights[index].role) ? 1 : 0;
    }
    const auto commonest = std::ranges::max_element(uses, {}, [](const auto& entry) { return entry.second; });
    for (std::string& name : names) {
        name = name.starts_with(commonest->first) ? unwrapped(name.substr(commonest->first.size())) : name;
    }
    return names;
}

int64_t matchedIn(const Matches& matches) {
    return std::ssize(matches) - std::ranges::count(matches, std::optional<size_t>());
}

} // namespace

std::vector<std::optional<size_t>> matchWeights(const Model& before, const Model& after) {
    Matches matches(after.weights.size());
    const auto asWritten = [](const std::string& name) { return name; };
    matchEqual(namesOf(before, asWritten), namesOf(after, asWritten), matches);
    if (matchedIn(matches) == std::min(std::ssize(before.weights), std::ssize(after.weights))) {
        return matches;
    }
    const Names plainBefore = namesOf(before, unwrapped);
    const Names plainAfter = namesOf(after, unwrapped);
    matchEqual(plainBefore, plainAfter, matches);
    // Only one side loses a prefix, and only if that explains most of the model: "encoder.w" is not "decoder.w".
    for (const bool stripsBefore : {true, false}) {
        Matches more = matches;
        matchEqual(stripsBefore ? withoutBackbone(before, plainBefore) : plainBefore,
                   stripsBefore ? plainAfter : withoutBackbone(after, plainAfter), more);
        if (matchedIn(more) > 2 * matchedIn(matches)) {
            return more;
        }
    }
    return matches;
}

} // namespace ws
