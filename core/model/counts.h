#pragma once

#include "model/model.h"

namespace ws {

struct ParameterCounts {
    int64_t total = 0;
    int64_t trainable = 0;
    /// "flags" if the file marks every parameter, else "assumed".
    std::string_view trainableBasis;
};

/// What a weight adds to the total: nothing for a buffer, or for a second name of a tied weight.
int64_t parametersIn(const Weight& weight);

ParameterCounts countParameters(const Model& model);

int64_t weightFileBytes(const Model& model);

} // namespace ws
