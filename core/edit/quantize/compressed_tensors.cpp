#include "analysis/statistics/statistics.h"
#include "base/text.h"
#include "edit/quantize/linear_layers.h"
#include "edit/quantize/types.h"
#include "edit/quantize/vllm.h"
#include "model/config.h"
#include "model/packed/expert_layout.h"
#include "model/packed/fused_layers.h"
#include "model/packed/linear_write.h"
#include "model/packed/nvfp4_write.h"
#include "model/packed/settings.h"
#include "tensor/microscaling.h"
#include "tensor/numbers.h"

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

/// NVFP4 is chosen as the other type of four bits is.
LinearType linearTypeOf(std::string_view name) {
    return contains(name, "4") ? LinearType::Int4 : name == "w8a16" ? LinearType::Int8 : LinearType::Fp8;
}

LinearChoices chooseTypes(Draft& draft, const QuantizeStep& step) {
    const std::vector<size_t> selected = selectLayers(draft, step, true);
    LinearChoices choices;
    for (const size_t index : selected) {
        choices[index] = linearTypeOf(step.type);
    }
    for (const auto& [index, type] : ownTypesAmong(draft.model, step, selected)) {
        choices[index] = linearTypeOf(type);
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
    noteUngrouped(draft, left, groupSizes.front());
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
        failAt(model.container.path,
               "transformers loads all experts by one scheme; give them one type that fits "
               "their rows, as fp8 always does{}.",
               hasIntegers ? "" : ", or skip them all");
    }
    if (areLeft && hasIntegers) {
        failAt(model.container.path,
               "transformers will not load unquantized experts beside packed integers; quantize them too, or use fp8.");
    }
}

LinearChoices unpackAndChoose(Draft& draft, const QuantizeStep& step) {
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
    return choices;
}

void finishCompressed(Draft& draft, const QuantizeStep& step, bool hasIntegers) {
    Model& model = draft.model;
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

void quantizeCompressed(Draft& draft, const QuantizeStep& step) {
    Model& model = draft.model;
    LinearChoices choices = unpackAndChoose(draft, step);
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
    finishCompressed(draft, step, hasIntegers);
}

TensorPtr sharedGlobalScale(const Model& model, const std::vector<size_t>& positions) {
    std::vector<TensorPtr> weights;
    Key key = makeKey("global scale");
    for (const size_t position : positions) {
        key = makeKey("of", key, weights.emplace_back(model.weights[position].values)->key());
    }
    return makeTensor(DType::F32, {1}, key, [weights](Job& job) {
        double largest = 0;
        for (const TensorPtr& weight : weights) {
            largest = std::max(largest, statisticsOf(job, *weight).largestMagnitude());
        }
        return tensorOfNumbers(DType::F32, std::array{nvfp4GlobalScale(largest)})->prepare(job);
    });
}

/// vLLM keeps one global scale for the weights that it fuses, which among experts are each one's gate and up.
std::map<size_t, TensorPtr> globalScalesOf(const Model& model, const LinearChoices& choices) {
    std::map<size_t, std::string> fusedNames;
    for (const FusedLayer& layer : fusedLayers(model)) {
        for (const size_t index : layer.weights) {
            const Weight& weight = model.weights[index];
            fusedNames[index] = !layer.isExperts                 ? layer.name
                                : weight.part.slot == Slot::Down ? weight.name
                                                                 : moduleOf(moduleOf(weight.name));
        }
    }
    std::map<std::string, std::vector<size_t>> sharers;
    for (const auto& choice : choices) {
        sharers[fusedNames.try_emplace(choice.first, model.weights[choice.first].name).first->second].push_back(
            choice.first);
    }
    std::map<size_t, TensorPtr> scales;
    for (const auto& group : sharers) {
        const TensorPtr scale = sharedGlobalScale(model, group.second);
        for (const size_t index : group.second) {
            scales[index] = scale;
        }
    }
    return scales;
}

void quantizeNvfp4(Draft& draft, const QuantizeStep& step) {
    std::vector<Weight>& weights = draft.model.weights;
    LinearChoices choices = unpackAndChoose(draft, step);
    std::vector<std::string> left;
    std::erase_if(choices, [&](const auto& choice) {
        const bool fits = weights[choice.first].values->shape().back() % nvfp4Group == 0;
        if (!fits) {
            left.push_back(weights[choice.first].name);
        }
        return !fits;
    });
    noteUngrouped(draft, left, nvfp4Group);
    const auto isExpert = [&](const auto& choice) { return isExpertMatrix(weights[choice.first]); };
    if (!loadsExpertsAsLayers(draft.model) && std::ranges::any_of(choices, isExpert)) {
        failAt(draft.model.container.path, "transformers would load its experts without NVFP4's global scales, and "
                                           "give wrong results; use w4a16, which is as small.");
    }
    // compressed-tensors decodes NVFP4 to bfloat16, whatever the type of the other weights.
    if (draft.model.hasConfig()) {
        setTypeInConfig(draft.model, DType::BF16);
    }
    unifyFusedLayers(draft, step, choices);
    for (const auto& [index, scale] : globalScalesOf(draft.model, choices)) {
        draft.unpack(weights[index]);
        packAsNvfp4(weights[index], scale);
    }
    finishCompressed(draft, step, true);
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

const Runtime& nvfp4Runtime() {
    static constexpr std::array types{QuantizationType{"nvfp4", "NVFP4", "4-bit floats for vLLM, in groups of 16."}};
    static const Runtime runtime{
        "NVFP4", "vLLM's NVFP4 kernel", false, types, [] { return std::vector<std::string_view>(); }, quantizeNvfp4};
    return runtime;
}

} // namespace ws
