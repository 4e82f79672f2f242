#include "model/packed/expert_layout.h"

#include "base/text.h"
#include "model/packed/loading_facts.h"
#include "model/parts.h"
#include "tensor/assembled.h"
#include "tensor/layout.h"

namespace ws {
namespace {

/// The matrices in one expert's part of a stack, in their order.
std::vector<Slot> slotsIn(Slot stacked) {
    return stacked == Slot::GateUp ? std::vector{Slot::Gate, Slot::Up} : std::vector{stacked};
}

/// A family's own rows come after those that it inherits. Null if it has none.
const TensorRow* lastExpertRow(const Family& family, Slot slot, bool isStacked) {
    const auto found = std::find_if(family.rows.rbegin(), family.rows.rend(), [&](const TensorRow& row) {
        return row.part.is(Block::Experts, slot) && contains(row.name, "#") != isStacked;
    });
    return found != family.rows.rend() ? &*found : nullptr;
}

void markAsReplaced(Weight& weight) {
    weight.isDropped = true;
    weight.role = Role::Part;
}

/// Empty unless the stack has its row's layout.
std::vector<Weight> matricesOf(const Weight& stack, const Family& family) {
    const std::optional<TensorMatch> match = family.match(stack.name);
    const Shape& shape = stack.values->shape();
    const std::vector<Slot> slots = slotsIn(stack.part.slot);
    const auto parts = std::ssize(slots);
    if (!match || shape.size() != 3 || stack.values->elements() == 0 || !stack.tiedTo.empty()) {
        return {};
    }
    const bool isTransposed = match->row->isTransposed;
    const int64_t outputs = shape[isTransposed ? 2 : 1];
    const int64_t inputs = shape[isTransposed ? 1 : 2];
    const auto cut = [&](const TensorPtr& whole, int64_t expert, int64_t part) {
        const TensorPtr own = sliced(whole, expert * outputs * inputs, {shape[1], shape[2]});
        return sliced(isTransposed ? transposed(own) : own, part * (outputs / parts) * inputs,
                      {outputs / parts, inputs});
    };
    std::vector<Weight> matrices;
    for (int64_t expert = 0; expert < shape[0]; ++expert) {
        for (int64_t part = 0; part < parts; ++part) {
            const TensorRow* row = lastExpertRow(family, slots[static_cast<size_t>(part)], false);
            if (row == nullptr || outputs % parts != 0) {
                return {};
            }
            // With this id, a glob for the stack matches its matrices.
            const std::string tail = fmt::format("{}.{}", expert, lastPart(row->name));
            Weight& matrix = matrices.emplace_back(
                Weight{stack.id + "." + tail, siblingOf(stack.name, tail + ".weight"), Role::Linear,
                       cut(stack.values, expert, part), cut(stack.reference, expert, part)});
            matrix.part = row->part;
        }
    }
    return matrices;
}

/// Of `count` experts' matrices, which come in the stack's order.
TensorPtr stackOf(const std::vector<TensorPtr>& matrices, int64_t count, bool isTransposed) {
    const Shape& each = matrices.front()->shape();
    const TensorPtr stack =
        reshaped(concatenated(matrices, 0), {count, std::ssize(matrices) / count * each[0], each[1]});
    return isTransposed ? transposed(stack) : stack;
}

} // namespace

bool isExpertMatrix(const Weight& weight) {
    return weight.part.block == Block::Experts && weight.part.component == Component::Main &&
           weight.role == Role::Linear && !weight.isDropped;
}

bool splitExperts(Model& model) {
    const std::optional<Architecture> architecture = architectureOf(model);
    if (!architecture || LoadingFacts(model)["experts"].is_null()) {
        return false;
    }
    std::vector<Weight> added;
    for (Weight& weight : model.weights) {
        if (isExpertMatrix(weight) && !weight.packing) {
            if (std::vector<Weight> matrices = matricesOf(weight, architecture->family()); !matrices.empty()) {
                std::ranges::move(matrices, std::back_inserter(added));
                markAsReplaced(weight);
            }
        }
    }
    model.weights.insert(model.weights.end(), added.begin(), added.end());
    return !added.empty();
}

void stackExperts(Model& model) {
    const std::optional<Architecture> architecture = architectureOf(model);
    if (!architecture || LoadingFacts(model)["experts"] != "modules") {
        return;
    }
    const Family& family = architecture->family();
    // The positions of each stack's matrices, by their experts and slots.
    std::map<std::pair<std::string, const TensorRow*>, std::map<std::pair<int64_t, Slot>, size_t>> stacks;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        const std::optional<TensorMatch> match = isExpertMatrix(weight) ? family.match(weight.name) : std::nullopt;
        const TensorRow* row = lastExpertRow(family, weight.part.slot == Slot::Down ? Slot::Down : Slot::GateUp, true);
        if (match && match->expert && row != nullptr) {
            const std::string name = siblingOf(moduleOf(moduleOf(weight.name)), lastPart(row->name));
            stacks[{name, row}][{*match->expert, weight.part.slot}] = index;
        }
    }
    const int64_t experts = stacks.empty() ? 0 : architecture->size("experts");
    for (const auto& [stack, members] : stacks) {
        const auto& [name, row] = stack;
        std::vector<TensorPtr> values;
        std::vector<TensorPtr> references;
        for (const auto& [place, index] : members) {
            values.push_back(model.weights[index].values);
            references.push_back(model.weights[index].reference);
            markAsReplaced(model.weights[index]);
        }
        const auto differs = [&](const TensorPtr& each) {
            return each->shape() != values.front()->shape() || each->dtype() != values.front()->dtype();
        };
        if (std::ssize(values) != experts * std::ssize(slotsIn(row->part.slot)) ||
            std::ranges::any_of(values, differs)) {
            failAt(model.container.path,
                   "transformers reads decoded experts only as '{}', and theirs differ or are missing; edit all "
                   "experts alike.",
                   name);
        }
        Weight stacked{name, name, Role::Linear, stackOf(values, experts, row->isTransposed),
                       stackOf(references, experts, row->isTransposed)};
        stacked.part = row->part;
        model.weights.push_back(std::move(stacked));
    }
}

} // namespace ws
