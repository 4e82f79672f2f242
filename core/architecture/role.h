#pragma once

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace ws {

/// What a tensor is for. Files do not say, so it is told from names and shapes.
enum class Role : uint8_t {
    Linear,
    Convolution,
    Embedding,
    Head,
    Norm,
    Bias,
    Other,
    // The rest are not parameters.
    Buffer,
    Optimizer,
    Ema,
    Part, ///< Of a packed weight, where tensors are listed as stored
};

constexpr bool isParameter(Role role) {
    return role < Role::Buffer;
}

std::string_view roleName(Role role);

Role guessRole(const std::string& name, DType dtype, const Shape& shape);

/// The role of a tensor that is known to be a parameter.
Role guessParameterRole(const std::string& name, const Shape& shape);

/// "a.b" for "a.b.weight".
std::string moduleOf(const std::string& name);

/// "a.b.bias" for "a.b.weight" and "bias".
std::string siblingOf(const std::string& name, std::string_view leaf);

/// "layers.*.fc1" for "layers.3.fc1".
std::string withoutNumbers(std::string_view name);

/// A key under which training scripts keep the model, such as "state_dict".
bool isWrapperKey(std::string_view key);

/// A scale or the like, by a name that quantization libraries use.
bool isQuantizationSideData(std::string_view name);

/// "layers.3.fc.weight", and not "lm_head.weight".
bool isInNumberedBlock(const std::string& name);

/// A table with a row for each token, unlike one for positions or token types.
bool isTokenEmbeddingName(const std::string& name);

/// A weight or bias of a head that gives a logit for each token.
bool isLanguageHeadName(const std::string& name);

} // namespace ws
