#include "tensor/cast.h"

#include "analysis/statistics/change.h"
#include "base/text.h"
#include "base/typed_values.h"
#include "edit/fields.h"
#include "edit/steps.h"
#include "model/config.h"

namespace ws {
namespace {

/// Such as the -1e9 that older attention layers saved to mask with. It is no reason to refuse the cast.
bool isConstantBeyond(Job& job, const Weight& weight, DType dtype) {
    if (isParameter(weight.role) || weight.values->elements() != 1) {
        return false;
    }
    alignas(double) std::array<std::byte, sizeof(double)> before{};
    alignas(double) std::array<std::byte, sizeof(double)> after{};
    weight.values->prepare(job).values({0, 1}, before.data());
    castTensor(weight.values, dtype)->prepare(job).values({0, 1}, after.data());
    const Values original{weight.values->dtype(), before.data()};
    return measureChange(&original, {dtype, after.data()}, 1).overflowed > 0;
}

/// Runtimes hold these few values in float32 in a model of any type. Rounded, a router's biases choose other experts.
bool needsFloat32(const Weight& weight) {
    const bool isRoutersBias = weight.part.block == Block::Router && weight.role == Role::Buffer;
    return weight.values->dtype() == DType::F32 && weight.values->shape().size() == 1 &&
           (isRoutersBias || (weight.part.slot == Slot::State && weight.role == Role::Other));
}

} // namespace

DType CastStep::parseType(std::string_view text) {
    for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
        if (isSameName(text, elementType(dtype).name)) {
            return dtype;
        }
    }
    fail<UsageError>("'{}' is not a type to cast to; use f32, f16 or bf16.", text);
}

std::string CastStep::summary() const {
    return fmt::format("Cast to {}", elementType(dtype).name);
}

void CastStep::validate() const {
    parseType(elementType(dtype).name);
}

void CastStep::write(Json& object) const {
    object["dtype"] = lowerCase(elementType(dtype).safetensors);
}

void CastStep::read(Fields& fields) {
    dtype = parseType(fields.text("dtype").value_or(""));
}

void CastStep::describe(Draft& draft) const {
    std::vector<std::string> nested;
    std::vector<std::string> constants;
    std::vector<std::string> precise;
    bool keepsState = false;
    for (Weight& weight : draft.model.weights) {
        draft.unpack(weight, dtype);
        if (!isFloat(weight.values->dtype()) || weight.values->dtype() == dtype) {
            continue;
        }
        if (weight.isDropped) {
            weight.values = weight.isNested() ? weight.values : castTensor(weight.values, dtype);
        } else if (weight.role == Role::Optimizer) {
            // Second moments are mostly too small for float16, and steps too many for bfloat16 to count.
            keepsState = true;
        } else if (weight.isNested()) {
            nested.push_back(weight.name);
        } else if (needsFloat32(weight)) {
            precise.push_back(weight.name);
        } else if (isConstantBeyond(draft.job, weight, dtype)) {
            constants.push_back(weight.name);
        } else {
            weight.values = castTensor(weight.values, dtype);
        }
    }
    if (keepsState) {
        draft.notes.emplace_back("The optimizer's state keeps its own type, so that training can resume from it.");
    }
    if (!precise.empty()) {
        draft.notes.push_back(fmt::format(
            "These choose experts or set a recurrent state's decay, and stay float32: {}.", listSome(precise)));
    }
    if (!constants.empty()) {
        draft.notes.push_back(fmt::format("These constants keep their type, since {} cannot hold them: {}.",
                                          elementType(dtype).name, listSome(constants)));
    }
    if (!nested.empty()) {
        draft.warnings.push_back(
            fmt::format("Nested tensors are not cast, and stay as they are: {}.", listSome(nested)));
    }
    if (draft.model.hasConfig()) {
        setTypeInConfig(draft.model, dtype);
    }
}

} // namespace ws
