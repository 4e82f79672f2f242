#include "base/text.h"
#include "edit/quantize/linear_layers.h"
#include "edit/quantize/types.h"
#include "model/packed/bnb4.h"
#include "model/packed/expert_layout.h"
#include "model/packed/linear_write.h"
#include "model/packed/quantization_config.h"
#include "tensor/layout.h"

#include <array>

namespace ws {
namespace {

constexpr std::array<int64_t, 8> blockSizes{32, 64, 128, 256, 512, 1024, 2048, 4096};
constexpr int64_t usualBlockSize = 64;

constexpr std::array bnbTypes{
    QuantizationType{"nf4", "NF4", "The usual 4 bits for transformers and QLoRA.", blockSizes, usualBlockSize},
    QuantizationType{"fp4", "FP4", "4-bit floats: the size of NF4, with more error on most weights.", blockSizes,
                     usualBlockSize},
    QuantizationType{"int8", "LLM.int8", "8 bits with a scale for each row, and little error."},
};

void turnToOutputsByInputs(Weight& weight) {
    if (weight.conv1d) {
        weight.values = transposed(weight.values);
        weight.reference = transposed(weight.reference);
    }
}

void packAsInt8(Draft& draft, const std::vector<size_t>& selected) {
    for (const size_t index : selected) {
        Weight& weight = draft.model.weights[index];
        draft.unpack(weight);
        turnToOutputsByInputs(weight);
        packAsLinear(weight, {LinearType::LlmInt8}, draft.backend);
    }
}

void packAs4Bit(Draft& draft, const std::vector<size_t>& selected, const Bnb4Settings& settings) {
    std::vector<std::string> left;
    for (const size_t index : selected) {
        Weight& weight = draft.model.weights[index];
        draft.unpack(weight);
        if (settings.fits(weight.values->elements())) {
            turnToOutputsByInputs(weight);
            packAsBnb4(weight, settings, draft.backend);
        } else {
            weight.wantedType = settings.type;
            left.push_back(weight.name);
        }
    }
    const std::string_view storage = elementType(settings.storage).name;
    if (!left.empty() && left.size() == selected.size()) {
        failAt(draft.model.container.path, "no weight's codes fill whole {} elements; store them as uint8.", storage);
    }
    if (!left.empty()) {
        draft.notes.push_back(fmt::format("Left unquantized, since their codes do not fill whole {} elements: {}.",
                                          storage, listSome(left)));
    }
}

/// Whatever transformers will skip must stay unpacked, or the model would not load.
void restoreLooseMatches(Draft& draft, const Model& before) {
    std::vector<std::string> restored;
    for (bool changed = draft.model.hasConfig(); changed;) {
        const std::vector<size_t> skipped = packedButSkipped(draft.model);
        for (const size_t index : skipped) {
            Weight& weight = draft.model.weights[index];
            weight = before.weights[index];
            draft.unpack(weight);
            restored.push_back(weight.name);
        }
        changed = !skipped.empty();
    }
    if (!restored.empty()) {
        draft.notes.push_back(fmt::format(
            "Left unquantized, since transformers takes the name for a skipped module's: {}.", listSome(restored)));
    }
}

/// Each layer has its own block size and scales, but the config names the type and the storage.
void requireOneScheme(const Model& model, const QuantizeStep& step) {
    for (const Weight& weight : model.weights) {
        if (weight.packing && !weight.packing->encoder &&
            (weight.packing->type != step.type || weight.packing->storage != step.storage)) {
            failAt(model.container.path,
                   "'{}' would stay packed another way, and a model has only one; quantize it too.", weight.name);
        }
    }
}

void quantizeForBnb(Draft& draft, const QuantizeStep& step) {
    Model& model = draft.model;
    requireLoadable(model, step, "bitsandbytes", "w4a16, w8a16 or fp8");
    const bool isInt8 = step.type == "int8";
    for (Weight& weight : model.weights) {
        if (weight.packing && (isInt8 || !weight.packing->isBnb4())) {
            draft.unpack(weight);
        }
    }
    const std::vector<size_t> selected = selectLayers(draft, step, isInt8);
    const auto expert =
        std::ranges::find_if(selected, [&](size_t index) { return isExpertMatrix(model.weights[index]); });
    if (expert != selected.end() && !model.modelType.empty() && !loadsExpertsAsLayers(model)) {
        refuseExperts(model, step, model.weights[*expert], "w4a16, w8a16 or fp8");
    }
    const Model before = model;
    if (isInt8) {
        packAsInt8(draft, selected);
    } else {
        packAs4Bit(draft, selected,
                   {step.type, step.blockSize.value_or(usualBlockSize), step.doubleQuant, step.storage});
    }
    restoreLooseMatches(draft, before);
    requireOneScheme(model, step);
    finishPacking(draft, step);
}

} // namespace

const Runtime& bitsAndBytesRuntime() {
    static const Runtime runtime{"bitsandbytes",
                                 "transformers with bitsandbytes",
                                 false,
                                 bnbTypes,
                                 [] { return std::vector<std::string_view>(); },
                                 quantizeForBnb};
    return runtime;
}

} // namespace ws
