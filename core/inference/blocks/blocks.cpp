#include "inference/blocks/blocks.h"

namespace ws {

Array Norm::operator()(Session& session, const Array& input) const {
    Array scales = module ? session.load(module.weight).reshape({-1}) : Array();
    scales = scales && addsOne ? scales + 1 : scales;
    const Shape width{scales ? scales.size(0) : input.size(-1)};
    const Array runs = input.size(-1) == width.front() ? input : input.reshape({-1, width.front()});
    if (centers) {
        return runs.call("layer_norm", {width, scales, session.biasOf(module), epsilon}).reshape(input.shape());
    }
    if (session.isOnGpu()) {
        return runs.call("rms_norm", {width, scales, epsilon}).reshape(input.shape());
    }
    // ATen's own rms_norm makes several passes more on the CPU.
    const Array norms = runs.call("linalg_vector_norm", {2, Shape{-1}, true});
    const Array result = runs * (norms * norms * (1 / static_cast<double>(width.front())) + epsilon).call("rsqrt_");
    return (scales ? result.call("mul_.Tensor", {scales}) : result).reshape(input.shape());
}

Array normalized(const std::optional<Norm>& norm, Session& session, const Array& input) {
    return norm ? (*norm)(session, input) : input;
}

double LayerSource::numberOr(const std::string& name, double fallback) const {
    const bool isStated = !architecture().value(name, settingsLayer()).is_null();
    return (fallback == 0 ? holds(name) : isStated) ? positiveNumber(architecture(), name, settingsLayer()) : fallback;
}

Activation LayerSource::activation() const {
    const Json stated = architecture().value("activation");
    const std::string name = asText(&stated);
    if (isOneOf(name, {"silu", "swish"})) {
        return [](const Array& values) { return values.call("silu_"); };
    }
    if (isOneOf(name, {"gelu", "gelu_python"})) {
        return [](const Array& values) { return values.call("gelu_"); };
    }
    if (isOneOf(name, {"gelu_new", "gelu_pytorch_tanh", "gelu_fast", "gelu_accurate"})) {
        return [](const Array& values) { return values.call("gelu_", {"tanh"}); };
    }
    if (name == "relu") {
        return [](const Array& values) { return values.call("relu_"); };
    }
    if (name == "relu2") {
        return [](const Array& values) { return values.call("relu_").call("square_"); };
    }
    refuse("its config sets {} to {}, which is not supported there", architecture().keyOf("activation"), stated.dump());
}

Norm LayerSource::plainNorm() const {
    // A GGUF holds the weights with the 1 added.
    return {
        {}, positiveNumber(architecture(), "norm_epsilon"), holds("centers_norm"), holds("norm_adds_one") && !isGguf()};
}

std::optional<Norm> LayerSource::normIfDescribed(const std::string& use) const {
    if (!table.describes(use, number)) {
        return std::nullopt;
    }
    Norm norm = plainNorm();
    norm.module = take(use);
    return norm;
}

Array softCapped(const Array& values, double cap) {
    return cap == 0 ? values : values.call("div_.Scalar", {cap}).call("tanh_").call("mul_.Scalar", {cap});
}

} // namespace ws
