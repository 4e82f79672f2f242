#include "edit/fields.h"
#include "edit/steps.h"
#include "model/config.h"
#include "model/packed/quantization_config.h"

namespace ws {
namespace {

/// Unlike other steps, this one takes a tied name without the others.
std::vector<bool> chosenBy(const DropStep& step, Draft& draft) {
    const Model& model = draft.model;
    std::vector<bool> chosen(model.weights.size());
    const auto mark = [&](const WeightTest& test, bool value) {
        bool any = false;
        for (size_t index = 0; index < chosen.size(); ++index) {
            // What the target has no use for can still be asked for, which makes it no loss.
            if (!draft.names.dropped.contains(index) && test(model.weights[index])) {
                chosen[index] = value;
                any = true;
            }
        }
        return any;
    };
    if (step.optimizerState && !mark([](const Weight& weight) { return weight.role == Role::Optimizer; }, true)) {
        draft.notes.emplace_back("There is no optimizer state to drop.");
    }
    for (const std::string& glob : step.selection.only) {
        if (!mark(namedBy(model, glob), true)) {
            failAt(model.container.path, "'{}' matches no tensor to drop; check it against the tensors' names.", glob);
        }
    }
    for (const std::string& glob : step.selection.skip) {
        if (!mark(namedBy(model, glob), false)) {
            draft.warnings.push_back(fmt::format("'{}' matches no tensor, so it skips nothing.", glob));
        }
    }
    return chosen;
}

bool hasPackedWeights(const Model& model) {
    return std::ranges::any_of(model.weights, [](const Weight& weight) { return weight.packing != nullptr; });
}

} // namespace

std::string DropStep::summary() const {
    std::vector<std::string> what = selection.only;
    if (optimizerState) {
        what.insert(what.begin(), "optimizer state");
    }
    return "Drop " + (what.empty() ? "tensors" : listSome(what));
}

void DropStep::validate() const {
    if (!optimizerState && selection.only.empty()) {
        fail<UsageError>("Say what to drop: the optimizer's state, or tensors by name, such as '*.ema.*'.");
    }
}

void DropStep::write(Json& object) const {
    object["optimizer"] = optimizerState;
    writeSelection(object, selection);
}

void DropStep::read(Fields& fields) {
    optimizerState = fields.flag("optimizer").value_or(false);
    selection = fields.selection();
}

void DropStep::describe(Draft& draft) const {
    Model& model = draft.model;
    const bool wasPacked = hasPackedWeights(model);
    const std::vector<bool> chosen = chosenBy(*this, draft);
    const bool tiesHead = configTiesHead(model).value_or(false);
    std::vector<size_t> indices;
    std::vector<std::string> parameters;
    for (size_t index = 0; index < chosen.size(); ++index) {
        if (!chosen[index]) {
            continue;
        }
        indices.push_back(index);
        const Weight& weight = model.weights[index];
        const bool isRestored = tiesHead && weight.role == Role::Head && !weight.tiedTo.empty();
        if (!weight.isDropped && !isRestored && weight.role != Role::Optimizer && weight.role != Role::Ema) {
            draft.fitsConfig = false;
            if (isParameter(weight.role)) {
                parameters.push_back(weight.name);
            }
        }
    }
    draft.names.drop(model, indices);
    if (std::ranges::all_of(model.weights, &Weight::isDropped)) {
        failAt(model.container.path, "no tensor would be left; drop fewer.");
    }
    if (wasPacked && !hasPackedWeights(model)) {
        updateQuantizationConfig(model);
    }
    if (!parameters.empty() && model.hasConfig()) {
        draft.warnings.push_back(fmt::format(
            "The config is left as it is, so transformers will make up any of these that it still needs: {}.",
            listSome(parameters)));
    }
}

} // namespace ws
