#include "study/tensor_choice.h"

#include "model/counts.h"
#include "study/tradeoff.h"

namespace ws {

std::vector<size_t> listedMatrices(const ExportPlan& plan) {
    const std::vector<Weight>& weights = plan.edited.model.weights;
    std::vector<size_t> positions;
    for (size_t index = 0; index < weights.size(); ++index) {
        const Weight& weight = weights[index];
        if (!weight.isDropped && parametersIn(weight) > 0 && weight.values->shape().size() > 1) {
            positions.push_back(index);
        }
    }
    return positions;
}

Weight openedFormOf(const Model& source, const Model& edited, size_t weight) {
    if (weight < source.weights.size()) {
        return source.weights[weight];
    }
    Weight opened = edited.weights[weight];
    opened.values = opened.reference;
    opened.packing = nullptr;
    return opened;
}

std::string quantizedSummary(const ExportPlan& plan) {
    const Model& model = plan.edited.model;
    const int64_t fallBacks =
        std::ranges::count_if(model.weights, [](const Weight& weight) { return !weight.wantedType.empty(); });
    return fmt::format("{}  ·  {:.2f} bits a weight{}", formatBytes(plan.bytes()), bitsPerParameter(model),
                       fallBacks > 0 ? "  ·  " + countOf(fallBacks, "fall-back") : "");
}

std::string TensorChoice::label() const {
    return isSkipped ? "skipped" : type.empty() ? "as usual" : type;
}

std::vector<TensorChoice> tensorChoicesIn(const Recipe& recipe) {
    const QuantizeStep* step = recipe.quantization();
    const QuantizationType* known = step != nullptr ? findQuantizationType(step->type) : nullptr;
    if (known == nullptr) {
        return {};
    }
    std::vector<TensorChoice> choices{{false}, {true}};
    for (const std::string_view type : runtimeOf(*known).tensorTypes()) {
        choices.push_back({false, std::string(type)});
    }
    return choices;
}

TensorChoice choiceFor(const Recipe& recipe, const ExportPlan& plan, size_t weight) {
    const QuantizeStep* step = recipe.quantization();
    const std::string glob = globWithin(recipe, plan, weight);
    if (step == nullptr || std::ranges::count(step->selection.skip, glob) > 0) {
        return {step != nullptr};
    }
    // The last override that matches decides, whether it names this tensor or many.
    const Model& model = plan.edited.model;
    const auto own =
        std::find_if(step->tensorTypes.rbegin(), step->tensorTypes.rend(), [&](const QuantizeStep::TensorType& each) {
            return each.glob == glob || namedBy(model, each.glob)(model.weights[weight]);
        });
    return {false, own != step->tensorTypes.rend() ? own->type : ""};
}

Recipe withChoice(Recipe recipe, const ExportPlan& plan, size_t weight, const TensorChoice& choice) {
    const std::string glob = globWithin(recipe, plan, weight);
    for (Step& each : recipe.steps) {
        auto* step = std::get_if<QuantizeStep>(&each.edit);
        if (step == nullptr || !each.enabled) {
            continue;
        }
        std::erase(step->selection.skip, glob);
        std::erase_if(step->tensorTypes, [&](const QuantizeStep::TensorType& own) { return own.glob == glob; });
        if (choice.isSkipped) {
            step->selection.skip.push_back(glob);
        } else if (!choice.type.empty()) {
            step->tensorTypes.push_back({glob, choice.type});
        }
    }
    return recipe;
}

} // namespace ws
