#include "edit/quantize/quantize_step.h"

#include "base/typed_values.h"
#include "edit/fields.h"
#include "edit/quantize/calibrated.h"
#include "edit/quantize/types.h"
#include "edit/quantize/unpacked.h"

#include <fmt/ranges.h>

#include <set>

namespace ws {
namespace {

void validateTensorTypes(const QuantizeStep& step, const QuantizationType& type) {
    const std::vector<std::string_view> allowed = runtimeOf(type).tensorTypes();
    for (const QuantizeStep::TensorType& own : step.tensorTypes) {
        if (allowed.empty()) {
            fail<UsageError>("{} loads only one type in a model; skip '{}' instead of giving it a type.",
                             runtimeOf(type).loadedBy, own.glob);
        }
        if (std::ranges::find(allowed, own.type) == allowed.end()) {
            fail<UsageError>("A tensor cannot be {} in a {} model; use one of {}.", own.type, type.name,
                             fmt::join(allowed, ", "));
        }
    }
}

constexpr std::array<std::string_view, 3> roundingMethodNames{"nearest", "importance", "feedback"};

void validateMethod(const QuantizeStep& step, const QuantizationType& type) {
    using enum QuantizeStep::Method;
    const QuantizeStep::Method method = step.chosenMethod();
    if (method == Importance && !runtimeOf(type).needsGguf) {
        fail<UsageError>(
            "Only llama.cpp's types are weighted by importance; for {}, use the method feedback or nearest, "
            "without an importance matrix.",
            type.label);
    }
    if (method != Importance && !step.imatrix.empty()) {
        fail<UsageError>("The method {} does not use an importance matrix; leave out one of the two.",
                         QuantizeStep::nameOf(method));
    }
    step.calibration.validate();
    if (!step.runsModel() && !step.calibration.isUsual()) {
        fail<UsageError>("{} runs no text; leave out one of the two.",
                         method == Nearest ? "The method nearest" : "An importance matrix");
    }
    if (method == Nearest && step.needsCalibration()) {
        fail<UsageError>("{} is unusable without calibration; use the method importance or feedback, or a larger type.",
                         type.needsCalibration ? type.label : "An override's type");
    }
}

/// The spelling that the runtimes' tables have.
std::string usualTypeName(std::string_view typed) {
    for (const Runtime* runtime : runtimes()) {
        for (const QuantizationType& type : runtime->types) {
            if (isSameName(typed, type.name)) {
                return std::string(type.name);
            }
        }
    }
    return isSameName(typed, "f32") ? "f32" : lowerCase(typed);
}

} // namespace

QuantizeStep::TensorType QuantizeStep::TensorType::parse(std::string_view text) {
    const size_t equals = text.rfind('=');
    if (equals == std::string_view::npos || equals == 0 || equals + 1 == text.size()) {
        fail<UsageError>("'{}' does not give tensors a type; write GLOB=TYPE, such as '*.down_proj=q8_0'.", text);
    }
    return {std::string(text.substr(0, equals)), usualTypeName(text.substr(equals + 1))};
}

DType QuantizeStep::parseStorage(std::string_view text) {
    for (const DType dtype : {DType::U8, DType::F16, DType::BF16, DType::F32}) {
        if (isSameName(text, elementType(dtype).name)) {
            return dtype;
        }
    }
    fail<UsageError>("'{}' is not a storage type; use uint8, fp16, bf16 or fp32.", text);
}

QuantizeStep::Method QuantizeStep::parseMethod(std::string_view text) {
    const auto* found = std::ranges::find(roundingMethodNames, lowerCase(text));
    if (found == roundingMethodNames.end()) {
        fail<UsageError>("'{}' is not a method of quantizing; use one of {}.", text,
                         fmt::join(roundingMethodNames, ", "));
    }
    return static_cast<Method>(found - roundingMethodNames.begin());
}

std::string_view QuantizeStep::nameOf(Method method) {
    return roundingMethodNames.at(static_cast<size_t>(method));
}

QuantizeStep::Method QuantizeStep::chosenMethod() const {
    return method.value_or(!imatrix.empty()                                    ? Method::Importance
                           : needsCalibration() || !calibration.path().empty() ? Method::Feedback
                                                                               : Method::Nearest);
}

bool QuantizeStep::needsCalibration() const {
    return isUnusableUncalibrated(type) ||
           std::ranges::any_of(tensorTypes, [](const TensorType& own) { return isUnusableUncalibrated(own.type); });
}

std::string QuantizeStep::summary() const {
    const QuantizationType* known = findQuantizationType(type);
    const Method chosen = chosenMethod();
    std::set<std::string> others;
    for (const TensorType& own : tensorTypes) {
        others.insert(own.type);
    }
    others.erase(type);
    return fmt::format("Quantize to {}{}{}", known != nullptr ? known->label : type,
                       others.empty() ? "" : " and " + countOf(std::ssize(others), "other type"),
                       chosen == Method::Nearest      ? ""
                       : chosen == Method::Importance ? " by importance"
                                                      : " with error feedback");
}

void QuantizeStep::validate() const {
    const QuantizationType& known = requireQuantizationType(type);
    if (blockSize && known.blockSizes.empty()) {
        fail<UsageError>("{} has no block size to choose; leave it out.", known.label);
    }
    if (blockSize && std::ranges::find(known.blockSizes, *blockSize) == known.blockSizes.end()) {
        fail<UsageError>("{} has no blocks of {}; use one of {}.", known.label, *blockSize,
                         fmt::join(known.blockSizes, ", "));
    }
    if ((doubleQuant || storage != DType::U8) && !known.isBnb4()) {
        fail<UsageError>("Only NF4 and FP4 have {}; leave it out for {}.",
                         doubleQuant ? "double quantization" : "a storage type", known.label);
    }
    validateTensorTypes(*this, known);
    validateMethod(*this, known);
}

void QuantizeStep::write(Json& object) const {
    object["type"] = type;
    if (blockSize) {
        object["block_size"] = *blockSize;
    }
    if (doubleQuant) {
        object["double_quant"] = true;
    }
    if (storage != DType::U8) {
        object["storage"] = elementType(storage).name;
    }
    for (const TensorType& own : tensorTypes) {
        object["tensor_types"].push_back(own.glob + "=" + own.type);
    }
    if (method) {
        object["method"] = nameOf(*method);
    }
    if (!imatrix.empty()) {
        object["imatrix"] = imatrix;
    }
    writeCalibration(object, calibration);
    writeSelection(object, selection);
}

void QuantizeStep::read(Fields& fields) {
    type = lowerCase(fields.text("type").value_or(""));
    blockSize = fields.integer("block_size");
    doubleQuant = fields.flag("double_quant").value_or(false);
    storage = parseStorage(fields.text("storage").value_or("uint8"));
    std::ranges::transform(fields.texts("tensor_types"), std::back_inserter(tensorTypes), TensorType::parse);
    if (const std::optional<std::string> named = fields.text("method")) {
        method = parseMethod(*named);
    }
    imatrix = fields.text("imatrix").value_or("");
    calibration = fields.calibration();
    selection = fields.selection();
}

void QuantizeStep::describe(Draft& draft) const {
    if (draft.model.isAdapter) {
        failAt(draft.model.container.path,
               "it is an adapter, which PEFT cannot load packed; quantize its base instead.");
    }
    widenFloat8(draft);
    runtimeOf(requireQuantizationType(type)).quantize(draft, *this);
    if (chosenMethod() == Method::Feedback && effort != Effort::None) {
        feedErrorsBack(draft, calibration, effort == Effort::Rough);
    } else if (chosenMethod() == Method::Feedback) {
        // A hash of the usual length keeps the size exact.
        recordCalibration(draft.model, nameOf(Method::Feedback), std::string(2 * sizeof(Key), '0'));
    } else if (chosenMethod() == Method::Nearest) {
        recordCalibration(draft.model, {}, {});
    }
}

} // namespace ws
