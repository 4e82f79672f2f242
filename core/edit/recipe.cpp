#include "edit/recipe.h"

#include "base/text.h"
#include "model/bnb4_config.h"

#include <set>

namespace ws {
namespace {

bool isQuantization(const Step& step) {
    return std::holds_alternative<QuantizeStep>(step.edit);
}

void removeRepeats(std::vector<std::string>& lines) {
    std::set<std::string> seen;
    std::erase_if(lines, [&](const std::string& line) { return !seen.insert(line).second; });
}

} // namespace

std::string Step::summary() const {
    return std::visit([](const auto& step) { return step.summary(); }, edit);
}

bool Recipe::quantizes() const {
    return std::ranges::any_of(steps, [](const Step& step) { return step.enabled && isQuantization(step); });
}

void Recipe::validate() const {
    bool quantized = false;
    for (const Step& step : steps) {
        if (!step.enabled) {
            continue;
        }
        std::visit([](const auto& edit) { edit.validate(); }, step.edit);
        if (quantized) {
            fail<UsageError>("Quantization must be the last step; move '{}' before it, or remove it.", step.summary());
        }
        quantized = isQuantization(step);
    }
}

size_t Recipe::positionFor(const Edit& edit) const {
    const auto position =
        std::holds_alternative<QuantizeStep>(edit) ? steps.end() : std::ranges::find_if(steps, isQuantization);
    return static_cast<size_t>(position - steps.begin());
}

BackendPtr backendFor(const Recipe& recipe, const DeviceRequest& device) {
    return recipe.quantizes() || device.kind == DeviceRequest::Kind::Cuda ? chooseBackend(device).backend
                                                                          : cpuBackend();
}

EditedModel applyRecipe(const Model& source, const Recipe& recipe, const BackendPtr& backend) {
    recipe.validate();
    Draft draft{source, backend};
    for (const Step& step : recipe.steps) {
        if (!step.enabled) {
            continue;
        }
        if (!source.foreignQuantization.empty()) {
            failAt(source.container.path,
                   "its weights are quantized as {}, which Weightscope does not decode; edit the unquantized model.",
                   source.foreignQuantization);
        }
        std::visit([&](const auto& edit) { edit.describe(draft); }, step.edit);
    }
    removeRepeats(draft.decoded);
    if (!draft.decoded.empty()) {
        draft.warnings.push_back(fmt::format(
            "{} of the source will be decoded{}: {}.", countOf(std::ssize(draft.decoded), "quantized weight"),
            recipe.quantizes() ? ", and quantizing again adds to the error" : "", listSome(draft.decoded)));
    }
    if (!draft.decoded.empty() || recipe.quantizes()) {
        updateQuantizationConfig(draft.model);
    }
    removeRepeats(draft.notes);
    removeRepeats(draft.warnings);
    return {std::move(draft.model), recipe.quantizes() ? backend->device() : "cpu", std::move(draft.warnings),
            std::move(draft.notes)};
}

} // namespace ws
