#pragma once

#include "model/model.h"

namespace ws {

struct ParameterCounts {
    int64_t total = 0;
    int64_t trainable = 0;
    /// "adapter", "flags" if the file marks every parameter, or else "assumed".
    std::string_view trainableBasis;
    /// Without the routed experts that a token does not use. Empty if nothing states how many it does.
    std::optional<int64_t> active{};

    double trainablePercent() const;
};

/// What a weight adds to the total: nothing for a buffer, or for a second name of a tied weight.
int64_t parametersIn(const Weight& weight);

/// Whether it could be unfrozen: quantized and integer weights have no gradient.
bool canTrain(const Weight& weight);
bool trainsAsSaved(const Weight& weight);

ParameterCounts countParameters(const Model& model);

/// With its scales and other side data. Zero for an empty tensor.
double bitsPerWeight(int64_t bytes, int64_t elements);

enum class Grouping : uint8_t { Role, Type, Module, Part };

struct Share {
    std::string name;
    int64_t tensors = 0;
    int64_t parameters = 0;
    int64_t trainable = 0;
    int64_t bytes = 0;
};

/// The parameters by group, largest first. They add up to the total. Modules that differ only in their numbers are one
/// group, such as "layers.*.mlp.up_proj".
std::vector<Share> breakDown(const Model& model, Grouping grouping);

/// As stored, tied ones once.
int64_t parameterBytes(const Model& model);
int64_t weightFileBytes(const Model& model);

} // namespace ws
