#include "base/text.h"
#include "edit/quantize/linear_layers.h"
#include "edit/quantize/types.h"
#include "edit/quantize/vllm.h"
#include "model/packed/expert_layout.h"
#include "model/packed/linear_write.h"
#include "model/packed/settings.h"

#include <array>
#include <numeric>

namespace ws {
namespace {

/// Those that vLLM's Marlin kernels take.
constexpr std::array<int64_t, 3> groupSizes{32, 64, 128};

constexpr std::array compressedTypes{
    QuantizationType{"w4a16", "W4A16", "4-bit integers for vLLM, in groups with a scale each.", groupSizes,
                     groupSizes.back()},
    QuantizationType{"w8a16", "W8A16", "8-bit integers for vLLM: almost lossless.", groupSizes, groupSizes.back()},
    QuantizationType{"fp8", "FP8", "8-bit floats, which recent GPUs compute in."},
};

LinearType linearTypeOf(std::string_view name) {
    return name == "w4a16" ? LinearType::Int4 : name == "w8a16" ? LinearType::Int8 : LinearType::Fp8;
}

LinearChoices chooseTypes(Draft& draft, const QuantizeStep& step) {
    const Model& model = draft.model;
    LinearChoices choices;
    for (const size_t index : selectLayers(draft, step, true)) {
        choices[index] = linearTypeOf(step.type);
    }
    for (const QuantizeStep::TensorType& own : step.tensorTypes) {
        const WeightTest isNamed = namedBy(model, own.glob);
        bool any = false;
        for (auto& [index, type] : choices) {
            if (isNamed(model.weights[index])) {
                type = linearTypeOf(own.type);
                any = true;
            }
        }
        if (!any) {
            failAt(model.container.path,
                   "'{}' matches no tensor that is quantized; check it against the tensors' names and the selection.",
                   own.glob);
        }
    }
    return choices;
}

/// One size serves the whole model, since transformers decodes all layers by one scheme when it is asked to
/// dequantize. Weights that no size fits are taken out of `choices`.
int64_t settleGroupSize(Draft& draft, LinearChoices& choices, int64_t wanted) {
    int64_t size = wanted;
    std::vector<std::string> narrowed;
    std::vector<std::string> left;
    std::erase_if(choices, [&](const auto& choice) {
        Weight& weight = draft.model.weights[choice.first];
        const int64_t columns = weight.values->shape().back();
        if (choice.second == LinearType::Fp8 || columns % wanted == 0) {
            return false;
        }
        const bool fits = columns % groupSizes.front() == 0;
        size = fits ? std::gcd(size, columns) : size;
        weight.wantedType = fits ? fmt::format("groups of {}", wanted) : std::string(packedName(choice.second));
        (fits ? narrowed : left).push_back(weight.name);
        return !fits;
    });
    if (!narrowed.empty()) {
        draft.notes.push_back(fmt::format("The model gets groups of {}, since these rows do not divide by {}: {}.",
                                          size, wanted, listSome(narrowed)));
    }
    if (!left.empty() && choices.empty()) {
        failAt(draft.model.container.path, "no weight's rows divide into groups of {}; use fp8, which has no groups.",
               groupSizes.front());
    }
    if (!left.empty()) {
        draft.notes.push_back(fmt::format("Left unquantized, since their rows do not divide into groups of {}: {}.",
                                          groupSizes.front(), listSome(left)));
    }
    return size;
}

/// A model may be saved with scales worked out and its weights not yet rounded. They would pass for the new ones.
void dropFormerScales(Model& model) {
    for (Weight& weight : model.weights) {
        if (lastPart(weight.name).starts_with("weight_") && isQuantizationSideData(weight.name)) {
            const Weight* owner = model.find(siblingOf(weight.name, "weight"));
            weight.isDropped = weight.isDropped || (owner != nullptr && owner->packing);
        }
    }
}

std::string packedTypeOf(const Weight& weight) {
    return weight.packing ? weight.packing->type : "";
}

/// transformers decodes all separate experts by one scheme, which it tells by "experts" in the scheme's targets.
void requireOneTypeOfExperts(const Model& model, bool hasIntegers) {
    std::set<std::string> found;
    for (const Weight& weight : model.weights) {
        if (isExpertMatrix(weight) && weight.values->shape().size() == 2) {
            found.insert(packedTypeOf(weight));
        }
    }
    if (found.empty() || model.modelType.empty() || loadsExpertsAsLayers(model)) {
        return;
    }
    const bool areLeft = found == std::set<std::string>{""};
    for (const Weight& weight : model.weights) {
        if (!areLeft && weight.packing && contains(weight.name, "experts")) {
            found.insert(packedTypeOf(weight));
        }
    }
    if (found.size() > 1) {
        failAt(model.container.path, "transformers loads all experts by one scheme; give them one type that fits "
                                     "their rows, as fp8 always does, or skip them all.");
    }
    if (areLeft && hasIntegers) {
        failAt(model.container.path,
               "transformers will not load unquantized experts beside packed integers; quantize them too, or use fp8.");
    }
}

void quantizeCompressed(Draft& draft, const QuantizeStep& step) {
    Model& model = draft.model;
    if (std::ranges::any_of(model.weights, &Weight::conv1d)) {
        failAt(model.container.path,
               "its layers are Conv1D, which compressed-tensors cannot load packed; use nf4, fp4 or int8.");
    }
    requireLoadable(model, step, "compressed_tensors", "nf4, fp4 or int8");
    for (Weight& weight : model.weights) {
        if (weight.packing) {
            draft.unpack(weight);
        }
    }
    LinearChoices choices = chooseTypes(draft, step);
    unifyFusedLayers(draft, step, choices);
    const int64_t groupSize = settleGroupSize(draft, choices, step.blockSize.value_or(groupSizes.back()));
    // The weights that no group fits have now been left whole, and may be fused with others.
    unifyFusedLayers(draft, step, choices);
    const bool hasIntegers =
        std::ranges::any_of(choices, [](const auto& choice) { return choice.second != LinearType::Fp8; });
    const std::optional<DType> modelType = QuantizationSettings::of(model).modelType;
    for (const auto& [index, type] : choices) {
        draft.unpack(model.weights[index]);
        packAsLinear(model.weights[index], {type, type == LinearType::Fp8 ? 0 : groupSize, modelType}, draft.backend);
    }
    finishPacking(draft, step);
    dropFormerScales(model);
    requireOneTypeOfExperts(model, hasIntegers);
    completeConfigForVllm(model);
    if (const std::string obstacle = isKnownToVllm(model) ? vllmObstacle(model) : ""; !obstacle.empty()) {
        draft.notes.push_back(fmt::format("The export is for transformers alone, since {}.", obstacle));
    }
    if (!step.runsModel()) {
        draft.notes.emplace_back("The weights are rounded to nearest. The method feedback calibrates, and loses less.");
    }
}

std::vector<std::string_view> compressedTypeNames() {
    std::vector<std::string_view> names;
    std::ranges::transform(compressedTypes, std::back_inserter(names), &QuantizationType::name);
    return names;
}

} // namespace

const Runtime& compressedTensorsRuntime() {
    static const Runtime runtime{"compressed-tensors", "vLLM and transformers", false,
                                 compressedTypes,      compressedTypeNames,     quantizeCompressed};
    return runtime;
}

} // namespace ws
