#include "tensor/cast.h"

#include "base/text.h"
#include "edit/fields.h"
#include "edit/steps.h"
#include "model/config.h"

namespace ws {

DType CastStep::parseType(std::string_view text) {
    const std::string name = lowerCase(text);
    for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
        if (name == elementType(dtype).name || name == lowerCase(elementType(dtype).safetensors)) {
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
    for (Weight& weight : draft.model.weights) {
        draft.unpack(weight, dtype);
        if (!isFloat(weight.values->dtype()) || weight.values->dtype() == dtype) {
            continue;
        }
        if (!weight.isNested()) {
            weight.values = castTensor(weight.values, dtype);
        } else if (!weight.isDropped) {
            nested.push_back(weight.name);
        }
    }
    if (!nested.empty()) {
        draft.warnings.push_back(
            fmt::format("Nested tensors are not cast, and stay as they are: {}.", listSome(nested)));
    }
    if (draft.model.hasConfig()) {
        // transformers loads a model in the config's type, under a key that it renamed in version 4.56.
        Json config = readConfig(draft.model);
        for (Json* part : {&config, &textConfig(config)}) {
            for (const char* key : {"dtype", "torch_dtype"}) {
                if (part->contains(key)) {
                    (*part)[key] = elementType(dtype).name;
                }
            }
        }
        writeConfig(draft.model, config);
    }
}

} // namespace ws
