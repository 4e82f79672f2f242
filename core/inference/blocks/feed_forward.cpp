#include "inference/blocks/blocks.h"

#include <cmath>

namespace ws {

FeedForward::FeedForward(const LayerSource& layer, const std::string& block, std::optional<int64_t> expert)
    : activation(layer.activation()), swigluLimit(layer.numberOr("swiglu_limit", 0)),
      swigluAlpha(layer.numberOr("swiglu_alpha", 1)) {
    const auto take = [&](const char* slot) { return layer.table.take(block + slot, layer.number, expert); };
    if (layer.table.has(block + ".gate_up", layer.number, expert)) {
        up = take(".gate_up");
    } else {
        gate = layer.table.describes(block + ".gate", layer.number) ? take(".gate") : Module();
        up = take(".up");
    }
    down = take(".down");
    if (swigluLimit > 0 && (!up.bias || !down.bias)) {
        refuse("the experts of its layer {} lack their biases", layer.number);
    }
}

FeedForward FeedForward::ofSlice(int64_t expert) const {
    FeedForward one = *this;
    one.gate.slice = one.up.slice = one.down.slice = expert;
    return one;
}

Array FeedForward::activated(Array gates, Array inner) const {
    if (up.part.slot == Slot::GateUp) {
        const int64_t side = up.isInterleaved ? 2 : 1;
        const Array both = inner.reshape(up.isInterleaved ? Shape{inner.size(0), -1, 2} : Shape{inner.size(0), 2, -1});
        gates = both.select(side, 0).call("contiguous");
        inner = both.select(side, 1);
    }
    if (!gates) {
        return activation(inner);
    }
    if (swigluLimit == 0) {
        return activation(gates).call("mul_.Tensor", {inner});
    }
    gates.call("clamp_max_", {swigluLimit});
    return (inner.call("clamp", {-swigluLimit, swigluLimit}) + 1) * gates * (gates * swigluAlpha).call("sigmoid");
}

Array FeedForward::operator()(const Pass& pass, const Array& input) const {
    if (pass.observer != nullptr && pass.observer->project) {
        const Array gates = gate ? pass.project(gate, input) : Array();
        const Array inner = activated(gates, pass.project(up, input));
        return pass.projectOutput(down, inner);
    }
    Session& session = pass.session;
    const std::optional<Linear> gating = gate ? std::optional(session.linearOf(gate)) : std::nullopt;
    const Linear widening = session.linearOf(up);
    const Linear narrowing = session.linearOf(down);
    // The inner values are the widest, and only feed another product.
    const ArrayType type = session.productType();
    return forEachPart(session, input, [&](const Array& part) {
        const Array rows = part.to(type);
        const Array inner = activated(gating ? (*gating)(rows, type) : Array(), widening(rows, type));
        pass.show(gate, part);
        pass.show(up, part);
        pass.show(down, inner);
        return narrowing(inner);
    });
}

BlockFunction sharedExpertsBlock(const LayerSource& layer) {
    return [mlp = FeedForward(layer, "shared_experts"),
            router = layer.takeIfDescribed("shared_experts.router")](const Pass& pass, const Array& input) {
        Array output = mlp(pass, input);
        if (!router) {
            return output;
        }
        // A GGUF holds its one row as a vector.
        return output * input.matmul(pass.vectorOf(router).unsqueeze(1)).call("sigmoid_");
    };
}

LayerInputs::LayerInputs(const LayerSource& outside)
    : tokens(outside.take("layer_input.tokens")), projection(outside.take("layer_input.projection")),
      norm(outside.normIfDescribed("layer_input.projection_norm")) {
    if (tokens.outputs() < outside.size("vocabulary")) {
        refuse("its {} is below its vocabulary", outside.architecture().keyOf("layer_vocabulary"));
    }
}

BlockFunction layerInputBlock(const LayerSource& layer, const LayerInputs& inputs) {
    const int64_t width = layer.size("layer_input");
    const Range own{layer.number * width, width};
    return [inputs, own, gate = layer.take("layer_input.input"), output = layer.take("layer_input.output"),
            activation = layer.activation()](const Pass& pass, const Array& input) {
        Session& session = pass.session;
        const Array projected = pass.states.embeddings.call("linear", {session.load(inputs.projection.weight, own)}) *
                                (1 / std::sqrt(static_cast<double>(input.size(1))));
        const Array looked =
            session.lookUp(inputs.tokens.weight, pass.states.tokens, own) * std::sqrt(static_cast<double>(own.count));
        const Array mixed = (normalized(inputs.norm, session, projected) + looked) * std::sqrt(0.5);
        return pass.projectOutput(output, activation(pass.project(gate, input)) * mixed);
    };
}

} // namespace ws
