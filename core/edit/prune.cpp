#include "base/text.h"
#include "edit/fields.h"
#include "edit/prune_step.h"
#include "edit/pruned_tensor.h"

namespace ws {
namespace {

bool canPrune(const Weight& weight) {
    return isWideFloat(weight.values->dtype()) && weight.values->elements() > 0;
}

bool prunedByDefault(const Weight& weight) {
    return canPrune(weight) && (weight.role == Role::Linear || weight.role == Role::Convolution);
}

void prunePool(Model& model, std::span<const TieGroup> groups, const Amount& amount) {
    std::vector<TensorPtr> members;
    for (const TieGroup& group : groups) {
        members.push_back(model.weights[group.front()].values);
    }
    const std::string label = groups.size() == 1 ? fmt::format("'{}'", model.weights[groups[0].front()].name)
                                                 : fmt::format("The {} tensors", groups.size());
    const auto pool = std::make_shared<const PruningPool>(std::move(members), amount, label);
    for (size_t member = 0; member < groups.size(); ++member) {
        for (const size_t index : groups[member]) {
            model.weights[index].values = prunedTensor(model.weights[index].values, pool, member);
        }
    }
}

} // namespace

std::string PruneStep::summary() const {
    return fmt::format("Prune {} {}", amount.text(), global ? "across tensors" : "of each tensor");
}

void PruneStep::write(Json& object) const {
    object["method"] = "l1";
    // Two keys, since many JSON tools would turn the fraction 1.0 into the count 1.
    const char* key = std::holds_alternative<double>(amount.value) ? "fraction" : "count";
    std::visit([&](auto number) { object[key] = number; }, amount.value);
    object["global"] = global;
    writeSelection(object, selection);
}

void PruneStep::read(Fields& fields) {
    if (const std::string method = fields.text("method").value_or("l1"); method != "l1") {
        fail("the pruning method '{}' is not known; use l1, or update Weightscope.", method);
    }
    const auto fraction = fields.number("fraction");
    const auto count = fields.integer("count");
    if (fraction.has_value() == count.has_value()) {
        fail(R"(pruning needs one amount; give either "fraction" or "count".)");
    }
    amount = fraction ? Amount{*fraction} : Amount{count.value_or(0)};
    global = fields.flag("global").value_or(false);
    selection = fields.selection();
}

void PruneStep::describe(Draft& draft) const {
    Model& model = draft.model;
    const std::vector<TieGroup> groups = selectWeights(model, selection, prunedByDefault, canPrune, draft.warnings);
    if (groups.empty()) {
        failAt(model.container.path, "no linear or convolution weight is left to prune; name the tensors to take.");
    }
    for (const TieGroup& group : groups) {
        for (const size_t index : group) {
            draft.unpack(model.weights[index]);
        }
    }
    const size_t poolSize = global ? groups.size() : 1;
    for (size_t first = 0; first < groups.size(); first += poolSize) {
        prunePool(model, std::span(groups).subspan(first, poolSize), amount);
    }
    draft.notes.emplace_back("Zeros take as much space as other values, so pruning does not shrink the file.");
}

} // namespace ws
