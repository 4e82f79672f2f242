#include "model/counts.h"

namespace ws {

int64_t parametersIn(const Weight& weight) {
    return isParameter(weight.role) && weight.tiedTo.empty() ? weight.values->elements() : 0;
}

ParameterCounts countParameters(const Model& model) {
    ParameterCounts counts;
    bool allFlagged = true;
    for (const Weight& weight : model.weights) {
        const int64_t parameters = parametersIn(weight);
        const NumberKind kind = elementType(weight.values->dtype()).kind;
        const bool canTrain = !weight.packing && (kind == NumberKind::Float || kind == NumberKind::Complex);
        counts.total = checkedAdd(counts.total, parameters);
        counts.trainable += canTrain && weight.requiresGrad.value_or(true) ? parameters : 0;
        allFlagged = allFlagged && (parameters == 0 || weight.requiresGrad.has_value());
    }
    counts.trainableBasis = allFlagged && counts.total > 0 ? "flags" : "assumed";
    return counts;
}

int64_t weightFileBytes(const Model& model) {
    int64_t bytes = 0;
    for (const InputFilePtr& file : model.container.weightFiles) {
        bytes += file->size();
    }
    return bytes;
}

} // namespace ws
