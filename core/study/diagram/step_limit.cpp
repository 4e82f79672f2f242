#include "study/diagram/step_limit.h"

#include "compute/loader.h"

#include <unordered_set>

namespace ws {
namespace {

/// A step takes a norm or a router that a glob names, though it leaves them alone otherwise. So a block stands for its
/// plain matrices, as long as it has any.
std::vector<const Weight*> mainWeightsAmong(std::vector<const Weight*> weights) {
    const std::array<WeightTest, 4> tests{
        [](const Weight& weight) { return isParameter(weight.role); },
        [](const Weight& weight) { return weight.role != Role::Bias; },
        [](const Weight& weight) { return weight.role == Role::Linear || weight.role == Role::Convolution; },
        [](const Weight& weight) { return !weight.part.isLeftWhole(); }};
    for (const WeightTest& test : tests) {
        if (std::ranges::any_of(weights, [&](const Weight* weight) { return test(*weight); })) {
            std::erase_if(weights, [&](const Weight* weight) { return !test(*weight); });
        }
    }
    return weights;
}

/// With a star for each number from this one on, counted from 0.
std::string globWithStars(const std::string& name, size_t firstStarred) {
    std::vector<std::string> words = split(globFor(name), '.');
    size_t numbers = 0;
    for (std::string& word : words) {
        word = parseSize(word) && numbers++ >= firstStarred ? "*" : word;
    }
    return join(words, ".");
}

/// As few as match these weights and no others.
std::vector<std::string> globsFor(const Job& job, const Model& model, const std::vector<const Weight*>& weights) {
    std::unordered_set<const Weight*> wanted(weights.begin(), weights.end());
    std::map<std::string, bool> isExact;
    const auto matchesOnlyWanted = [&](const std::string& glob) {
        const auto [known, isNew] = isExact.try_emplace(glob, true);
        if (isNew && contains(glob, "*")) {
            job.throwIfCancelled();
            const std::string start = glob.substr(0, glob.find_first_of("*\\"));
            known->second = std::ranges::none_of(model.weights, [&](const Weight& weight) {
                return weight.name.starts_with(start) && !weight.isDropped && !wanted.contains(&weight) &&
                       matchesGlob(glob, weight.name);
            });
        }
        return known->second;
    };
    std::vector<std::string> globs;
    std::unordered_set<std::string> listed;
    for (const Weight* weight : weights) {
        std::string glob = globFor(weight->name);
        for (const size_t firstStarred : {1U, 0U}) {
            if (std::string wider = globWithStars(weight->name, firstStarred); matchesOnlyWanted(wider)) {
                glob = std::move(wider);
            }
        }
        if (listed.insert(glob).second) {
            globs.push_back(std::move(glob));
        }
    }
    return globs;
}

} // namespace

Recipe withStepLimited(Job& job, const Model& source, Recipe recipe, size_t step, const Model& shown,
                       const WeightList& weights, bool skips) {
    // After layers or experts have gone, the block has other numbers, and its old ones mean another block.
    const Recipe earlier{{recipe.steps.begin(), recipe.steps.begin() + static_cast<ptrdiff_t>(step)}};
    std::optional<Model> renumbered;
    if (std::ranges::any_of(earlier.steps, &Step::renumbers)) {
        renumbered = applyRecipe(job, source, earlier, previewBackend()).model;
    }
    const Model& model = renumbered ? *renumbered : source;
    std::unordered_set<std::string_view> ids;
    for (const size_t index : weights) {
        ids.insert(shown.weights[index].id);
    }
    std::vector<const Weight*> chosen;
    for (const Weight& weight : model.weights) {
        if (!weight.isDropped && ids.contains(weight.id)) {
            chosen.push_back(&weight);
        }
    }
    Selection* selection = selectionOf(recipe.steps[step].edit);
    if (chosen.empty() || selection == nullptr) {
        fail("That step takes no tensor of this block; choose another block.");
    }
    // A step that drops tensors would break the block if it left the biases and norms behind.
    const bool takesAll = skips || std::holds_alternative<DropStep>(recipe.steps[step].edit);
    const std::vector<std::string> globs = globsFor(job, model, takesAll ? chosen : mainWeightsAmong(chosen));
    std::erase_if(selection->skip, [&](const std::string& glob) { return std::ranges::count(globs, glob) > 0; });
    if (skips) {
        selection->skip.insert(selection->skip.end(), globs.begin(), globs.end());
    } else {
        selection->only = globs;
    }
    return recipe;
}

} // namespace ws
