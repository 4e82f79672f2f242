#include "edit/selection.h"

#include "base/text.h"
#include "edit/basic/name_changes.h"

namespace ws {
namespace {

std::vector<TieGroup> tieGroups(const Model& model) {
    std::vector<TieGroup> groups;
    std::map<std::string_view, size_t> groupOf;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        if (model.weights[index].tiedTo.empty()) {
            groupOf.emplace(model.weights[index].id, groups.size());
            groups.push_back({index});
        }
    }
    for (size_t index = 0; index < model.weights.size(); ++index) {
        if (!model.weights[index].tiedTo.empty()) {
            groups[groupOf.at(model.weights[index].tiedTo)].push_back(index);
        }
    }
    return groups;
}

[[noreturn]] void failAsUnmatched(const Model& model, const std::string& glob) {
    const auto named = std::ranges::find_if(model.weights, [isNamed = namedBy(model, glob)](const Weight& weight) {
        return !weight.isDropped && isNamed(weight);
    });
    failAt(model.container.path, "'{}' matches no tensor that this step can take{}", glob,
           named == model.weights.end()
               ? "; check it against the tensors' names."
               : fmt::format(", only the like of '{}', which it must leave as it is.", named->name));
}

} // namespace

std::string globFor(std::string_view name) {
    std::string glob;
    for (const char character : name) {
        glob.append(contains("*?[\\", {&character, 1}) ? "\\" : "").push_back(character);
    }
    return glob;
}

WeightTest namedBy(const Model& model, const std::string& glob) {
    std::set<std::string> newNames;
    for (const Weight& weight : model.weights) {
        if (weight.id != weight.name) {
            newNames.insert(weight.name);
        }
    }
    return [glob, inside = glob + ".*", newNames = std::move(newNames)](const Weight& weight) {
        const auto matches = [&](const std::string& name) {
            return matchesGlob(glob, name) || matchesGlob(inside, name);
        };
        return matches(weight.name) || (weight.id != weight.name && matches(weight.id) && !isRenumbered(weight) &&
                                        !newNames.contains(weight.id));
    };
}

std::vector<TieGroup> selectWeights(const Model& model, const Selection& selection, const WeightTest& byDefault,
                                    const WeightTest& onRequest, std::vector<std::string>& warnings) {
    const std::vector<TieGroup> groups = tieGroups(model);
    std::vector<bool> chosen(groups.size());
    // Sets `chosen` for the groups that match and pass, and tells whether there were any.
    const auto mark = [&](const std::string& glob, const WeightTest& test, bool value) {
        const auto matches = [&, isNamed = namedBy(model, glob)](size_t index) {
            return !model.weights[index].isDropped && isNamed(model.weights[index]);
        };
        bool any = false;
        for (size_t group = 0; group < groups.size(); ++group) {
            if (std::ranges::any_of(groups[group], matches) && (!test || test(model.weights[groups[group].front()]))) {
                chosen[group] = value;
                any = true;
            }
        }
        return any;
    };
    if (selection.only.empty()) {
        mark("*", byDefault, true);
    }
    for (const std::string& glob : selection.only) {
        if (!mark(glob, byDefault, true) && !mark(glob, onRequest, true)) {
            failAsUnmatched(model, glob);
        }
    }
    for (const std::string& glob : selection.skip) {
        if (!mark(glob, nullptr, false)) {
            warnings.push_back(fmt::format("'{}' matches no tensor, so it skips nothing.", glob));
        }
    }
    std::vector<TieGroup> selected;
    for (size_t group = 0; group < groups.size(); ++group) {
        TieGroup members = groups[group];
        std::erase_if(members, [&](size_t index) { return model.weights[index].isDropped; });
        if (chosen[group] && !members.empty()) {
            selected.push_back(std::move(members));
        }
    }
    return selected;
}

} // namespace ws
