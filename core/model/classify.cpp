#include "model/classify.h"

#include "architecture/architecture.h"
#include "base/text.h"
#include "model/config.h"
#include "model/copies.h"

namespace ws {
namespace {

/// Whatever its name, a linear layer outside the blocks with an output for each token is the head.
void findHeadByShape(Model& model, const Json& config) {
    const std::optional<int64_t> tokens = distinctiveVocabularySize(config);
    for (Weight& weight : model.weights) {
        if (weight.role == Role::Linear && !isInNumberedBlock(weight.name) &&
            weight.values->shape().front() == tokens) {
            weight.role = Role::Head;
        }
    }
}

/// The head of a network for pictures is the last linear layer under one of the usual names, as in "classifier.1".
void findPictureClassifier(Model& model) {
    if (std::ranges::count(model.weights, Role::Convolution, &Weight::role) == 0 ||
        std::ranges::count(model.weights, Role::Head, &Weight::role) > 0) {
        return;
    }
    Weight* last = nullptr;
    for (Weight& weight : model.weights) {
        std::string_view name = weight.name;
        while (contains(name, ".") && isWrapperKey(name.substr(0, name.find('.')))) {
            name.remove_prefix(name.find('.') + 1);
        }
        if (weight.role == Role::Linear &&
            isOneOf(name.substr(0, name.find('.')), {"classifier", "fc", "head", "heads"}) &&
            (last == nullptr || naturalLess(last->name, weight.name))) {
            last = &weight;
        }
    }
    if (last != nullptr) {
        last->role = Role::Head;
    }
}

/// The first of GPT-2's fused attention matrices, if it is `rows` by `columns` times the hidden size.
bool hasFusedAttention(const Model& model, bool packed, int64_t rows, int64_t columns) {
    return std::ranges::any_of(model.weights, [&](const Weight& weight) {
        const Shape& shape = weight.values->shape();
        return weight.name.ends_with("h.0.attn.c_attn.weight") && (weight.packing != nullptr) == packed &&
               shape.size() == 2 && shape[0] % rows == 0 && shape[1] % columns == 0 &&
               shape[0] / rows == shape[1] / columns;
    });
}

bool hasConv1dLayers(const Model& model) {
    if (isTrue(&familyOf(model.modelType).fact("/conv1d"))) {
        return true;
    }
    return model.family == nullptr &&
           (model.container.metadata.contains(conv1dMetadataKey) || hasFusedAttention(model, false, 1, 3));
}

} // namespace

Role roleOf(const StoredTensor& tensor) {
    if (tensor.use != StoredTensor::Use::Unknown) {
        return tensor.use == StoredTensor::Use::Buffer ? Role::Buffer : Role::Optimizer;
    }
    // Lightning pickles the arguments that a model was made with, modules among them.
    if (tensor.name.starts_with("hyper_parameters.")) {
        return Role::Buffer;
    }
    return tensor.requiresGrad.has_value() ? guessParameterRole(tensor.name, tensor.values->shape())
                                           : guessRole(tensor.name, tensor.values->dtype(), tensor.values->shape());
}

void refineRoles(Model& model, const Json& config) {
    markCopiesOfModel(model);
    findHeadByShape(model, config);
    findPictureClassifier(model);
}

void identifyArchitecture(Model& model, const Json& config) {
    model.modelType = asText(member(config, "model_type"));
    model.family = Architecture::of(config) ? &familyOf(model.modelType) : nullptr;
    const bool conv1d = hasConv1dLayers(model);
    for (Weight& weight : model.weights) {
        const std::string module = conv1d ? moduleOf(weight.name) : "";
        weight.conv1d = conv1d && weight.role == Role::Linear && weight.values->shape().size() == 2 &&
                        (module.ends_with(".c_attn") || module.ends_with(".q_attn") || module.ends_with(".c_proj") ||
                         module.ends_with(".c_fc"));
    }
    // nanoGPT has the same names with nn.Linear, so the packed shapes cannot tell.
    if (!conv1d && model.modelType.empty() && hasFusedAttention(model, true, 3, 1)) {
        model.container.warnings.emplace_back("If this is transformers' GPT-2, its packed matrices are transposed, and "
                                              "without a config decoding leaves them so; open its folder instead.");
    }
}

} // namespace ws
