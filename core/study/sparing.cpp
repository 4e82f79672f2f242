#include "study/sparing.h"

#include "base/text.h"
#include "edit/quantize/llama_target.h"
#include "study/tradeoff.h"

#include <cmath>
#include <numeric>
#include <set>

namespace ws {
namespace {

using Positions = std::vector<size_t>;

/// Null for a step that cannot skip tensors.
Selection* sparableSelection(Edit& edit) {
    if (const auto* pad = std::get_if<PadStep>(&edit); pad != nullptr && !pad->dimension) {
        return nullptr; // All tensors with a vocabulary axis must be padded together.
    }
    return selectionOf(edit);
}

/// For each weight, the glob that matches it in the step at `position`.
std::vector<std::string> globsAt(Job& job, const Model& source, const Recipe& recipe, const ExportPlan& plan,
                                 size_t position) {
    Recipe before{{recipe.steps.begin(), recipe.steps.begin() + static_cast<ptrdiff_t>(position)}};
    std::vector<std::string> globs(plan.edited.model.weights.size());
    if (std::holds_alternative<QuantizeStep>(recipe.steps[position].edit)) {
        for (size_t index = 0; index < globs.size(); ++index) {
            globs[index] = globWithin(recipe, plan, index);
        }
    } else if (std::ranges::none_of(before.steps, &Step::changesNames)) {
        std::ranges::transform(plan.edited.model.weights, globs.begin(),
                               [](const Weight& weight) { return globFor(weight.id); });
    } else {
        // On the way to a GGUF, the steps see the names of a folder.
        const bool isTranslated = plan.format().hasGgufLayout() && !isInGgufLayout(source);
        before.target = isTranslated ? Target::Folder : plan.target;
        const Model model = applyRecipe(job, source, before, cpuBackend()).model;
        for (size_t index = 0; index < std::min(globs.size(), model.weights.size()); ++index) {
            globs[index] = globFor(model.weights[index].name);
        }
    }
    return globs;
}

/// "model.layers.3" for the weights of that layer. Empty if they share no module.
std::string commonModule(const std::vector<std::string>& globs) {
    std::vector<std::string> common = split(globs.front(), '.');
    for (const std::string& glob : globs) {
        const std::vector<std::string> parts = split(glob, '.');
        common.erase(std::ranges::mismatch(common, parts).in1, common.end());
    }
    return join(common, ".");
}

Positions among(const Positions& positions, const std::set<size_t>& wanted) {
    Positions found;
    std::ranges::copy_if(positions, std::back_inserter(found), [&](size_t index) { return wanted.contains(index); });
    return found;
}

/// Tied weights are skipped together.
std::set<size_t> withTies(const Model& model, const Positions& weights) {
    std::set<std::string> owners;
    for (const size_t index : weights) {
        owners.insert(model.weights.at(index).ownerId());
    }
    std::set<size_t> all;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        if (owners.contains(model.weights[index].ownerId())) {
            all.insert(index);
        }
    }
    return all;
}

Recipe skipping(Recipe recipe, size_t position, const std::vector<std::string>& globs) {
    std::vector<std::string>& skip = sparableSelection(recipe.steps[position].edit)->skip;
    skip.insert(skip.end(), globs.begin(), globs.end());
    return recipe;
}

Recipe sparedInStep(Job& job, const Model& source, Recipe recipe, size_t position, const PartDamage& part) {
    const ExportPlan plan = planExport(applyRecipe(job, source, recipe, cpuBackend()), recipe.targetFor(source));
    const Positions& touched = plan.edited.touched[position];
    const std::set<size_t> weights = withTies(plan.edited.model, part.weights);
    const Positions spared = among(touched, weights);
    if (spared.empty()) {
        return recipe;
    }
    if (spared.size() == touched.size()) {
        recipe.steps[position].enabled = false;
        return recipe;
    }
    const std::vector<std::string> all = globsAt(job, source, recipe, plan, position);
    std::vector<std::string> globs(spared.size());
    std::ranges::transform(spared, globs.begin(), [&](size_t index) { return all[index]; });
    const auto touchedBy = [&](const Recipe& tried) {
        return applyRecipe(job, source, tried, cpuBackend()).touched[position];
    };
    // One glob for a layer keeps the recipe readable, where it matches nothing else.
    if (const std::string module = commonModule(globs); part.layer && !module.empty()) {
        const auto isInside = [&](size_t index) { return (all[index] + ".").starts_with(module + "."); };
        if (std::cmp_equal(std::ranges::count_if(touched, isInside), spared.size())) {
            const Recipe brief = skipping(recipe, position, {module});
            if (const Positions left = touchedBy(brief);
                left.size() + spared.size() == touched.size() && among(left, weights).empty()) {
                return brief;
            }
        }
    }
    const Recipe exact = skipping(recipe, position, globs);
    if (!among(touchedBy(exact), weights).empty()) {
        fail("'{}' cannot be made to skip {}; name its tensors in that step.", recipe.steps[position].summary(),
             part.label);
    }
    return exact;
}

} // namespace

std::vector<size_t> worstFirst(std::span<const PartDamage> parts) {
    Positions order(parts.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t index) {
        const double divergence = parts[index].damage.distance();
        return std::isnan(divergence) ? HUGE_VAL : divergence;
    });
    return order;
}

Spared spareParts(Job& job, const Model& source, const Recipe& recipe, std::span<const PartDamage> parts) {
    Spared result{recipe};
    std::set<size_t> weights;
    for (const PartDamage& part : parts) {
        weights.insert(part.weights.begin(), part.weights.end());
        for (size_t position = 0; position < recipe.steps.size(); ++position) {
            if (Step& step = result.recipe.steps[position]; step.enabled && sparableSelection(step.edit) != nullptr) {
                result.recipe = sparedInStep(job, source, result.recipe, position, part);
            }
        }
    }
    const EditedModel edited = applyRecipe(job, source, result.recipe, cpuBackend());
    for (size_t position = 0; position < recipe.steps.size(); ++position) {
        const Step& step = result.recipe.steps[position];
        if (!step.changesNames() && !among(edited.touched[position], weights).empty()) {
            result.warnings.push_back(
                fmt::format("'{}' cannot skip tensors, so it still edits what is spared.", step.summary()));
        }
    }
    return result;
}

} // namespace ws
