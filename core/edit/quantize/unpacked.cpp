#include "edit/quantize/unpacked.h"

#include "analysis/statistics/statistics.h"
#include "model/packed/settings.h"
#include "tensor/cast.h"

namespace ws {

void widenFloat8(Draft& draft) {
    std::optional<DType> stated;
    for (Weight& weight : draft.model.weights) {
        if (const DType dtype = weight.values->dtype();
            isParameter(weight.role) && isFloat(dtype) && !isWideFloat(dtype)) {
            if (!stated) {
                stated = QuantizationSettings::of(draft.model).modelType.value_or(DType::BF16);
            }
            weight.values = castTensor(weight.values, isWideFloat(*stated) ? *stated : DType::BF16);
        }
    }
}

std::string nonFiniteError(const Weight& weight) {
    return fmt::format("'{}' holds NaN or infinity, which would spoil every output; mend the tensor or skip it.",
                       weight.name);
}

void requireFiniteValues(Draft& draft, const Weight& weight) {
    if (weight.isDropped || !isFloat(weight.values->dtype())) {
        return;
    }
    draft.checks.emplace_back([values = weight.values, error = nonFiniteError(weight)](Job& job) {
        if (const Statistics found = statisticsOf(job, *values); found.nans + found.infinities > 0) {
            throw Error(error);
        }
        return std::vector<std::string>();
    });
}

} // namespace ws
