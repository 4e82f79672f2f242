// One layer of a decoder: attention and then the MLP, each after a norm and added to the states.

#include "inference/engine/common_module.h"

#include <ATen/Context.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/silu.h>

#include <mutex>

namespace ws {
namespace {

using at::Tensor;

Tensor normalized(const Tensor& input, WsNorm norm, const WsWeights& weights) {
    const int64_t width = input.size(-1);
    const Tensor scales = weights.weight->values[0];
    return norm.centres ? at::layer_norm(input, width, scales, weights.bias->values[0], norm.epsilon)
                        : at::rms_norm(input, width, scales, norm.epsilon);
}

void activate(Tensor& values, WsActivation activation) {
    if (activation == WsSilu) {
        at::silu_(values);
    } else if (activation == WsRelu) {
        values.relu_();
    } else {
        at::gelu_(values, activation == WsGeluTanh ? "tanh" : "none");
    }
}

/// The arguments of scaled dot-product attention, as sequences by heads by tokens by features.
struct Attending {
    Tensor queries;
    Tensor keys;
    Tensor values;
    std::optional<Tensor> mask;
    bool isCausal;
    double scale;

    /// `backend` becomes the one that ran.
    Tensor run(WsAttention& backend) const {
        // The choice is the whole process's.
        static std::mutex mutex;
        const std::scoped_lock lock(mutex);
        // On a GPU these two take no float32.
        const bool needsHalves = queries.is_cuda() && (backend == WsFlash || backend == WsCudnn);
        const Attending fitted =
            needsHalves
                ? Attending{queries.to(at::kHalf), keys.to(at::kHalf), values.to(at::kHalf), mask, isCausal, scale}
                : *this;
        allowOnly(backend);
        if (backend != WsMath && !fitted.isTaken()) {
            allowOnly(backend = WsMath);
        }
        const Attending& given = backend == WsMath ? *this : fitted;
        return at::scaled_dot_product_attention(given.queries, given.keys, given.values, mask, 0, isCausal, scale)
            .to(at::kFloat);
    }

private:
    static void allowOnly(WsAttention backend) {
        at::Context& context = at::globalContext();
        context.setSDPUseMath(backend == WsMath);
        context.setSDPUseFlash(backend == WsFlash);
        context.setSDPUseMemEfficient(backend == WsEfficient);
        context.setSDPUseCuDNN(backend == WsCudnn);
    }

    bool isTaken() const {
        try {
            return at::_fused_sdp_choice(queries, keys, values, mask, 0, isCausal, scale) > WsMath;
        } catch (const c10::Error&) {
            return false;
        }
    }
};

class LayerPass {
public:
    LayerPass(const WsLayer& layer, const WsBatch& batch) : layer_(layer), batch_(batch) {}

    void addAttention(const Tensor& states, WsAttention& backend) const {
        const Tensor input = normalized(states, layer_.norm, layer_.slots[WsAttentionNorm]);
        const std::vector<Tensor> projected =
            has(WsKey) ? std::vector{project(WsQuery, input), project(WsKey, input), project(WsValue, input)}
                       : project(WsQuery, input).chunk(3, 1);
        const Tensor queries = positioned(byHeads(projected[0]), WsQueryNorm);
        Tensor keys = positioned(byHeads(projected[1]), WsKeyNorm);
        Tensor values = byHeads(projected[2]);
        if (batch_.memory != nullptr) {
            keys = withEarlier(keys, 0);
            values = withEarlier(values, 1);
        }
        const int64_t seen = keys.size(1);
        const bool isPlain = seen == batch_.length && (layer_.window == 0 || seen <= layer_.window);
        const Attending attending{queries.transpose(1, 2),
                                  forEachQueryHead(keys),
                                  forEachQueryHead(values),
                                  isPlain || batch_.length == 1 ? std::nullopt : std::optional(maskFor(queries, seen)),
                                  isPlain,
                                  layer_.attentionScale};
        addProjection(states, WsOutput, attending.run(backend).transpose(1, 2).reshape({states.size(0), -1}));
    }

    void addMlp(const Tensor& states) const {
        // The inner values are the widest, so a long window is taken in parts.
        constexpr int64_t rowsAtOnce = 1024;
        for (const Tensor& rows : states.split(states.is_cuda() ? 8 * rowsAtOnce : rowsAtOnce)) {
            const Tensor input = normalized(rows, layer_.norm, layer_.slots[WsMlpNorm]);
            Tensor inner = project(has(WsGate) ? WsGate : WsUp, input);
            activate(inner, layer_.activation);
            addProjection(rows, WsDown, has(WsGate) ? inner.mul_(project(WsUp, input)) : inner);
        }
    }

private:
    bool has(WsSlot slot) const { return layer_.slots[slot].weight != nullptr; }

    /// Also notes the input, for calibration.
    Tensor matrixFor(WsSlot slot, const Tensor& input) const {
        if (double* squares = batch_.inputSquares[slot]) {
            const Tensor sums = input.square().sum(0, false, at::kDouble).cpu();
            std::transform(squares, squares + sums.numel(), sums.const_data_ptr<double>(), squares, std::plus());
        }
        const WsWeights& weights = layer_.slots[slot];
        return weights.isTransposed ? weights.weight->values : weights.weight->values.t();
    }

    Tensor project(WsSlot slot, const Tensor& input) const {
        const Tensor matrix = matrixFor(slot, input);
        const WsArray* bias = layer_.slots[slot].bias;
        return bias != nullptr ? bias->values[0].addmm(input, matrix) : input.mm(matrix);
    }

    void addProjection(const Tensor& states, WsSlot slot, const Tensor& input) const {
        states.addmm_(input, matrixFor(slot, input));
        if (const WsArray* bias = layer_.slots[slot].bias) {
            states.add_(bias->values[0]);
        }
    }

    /// Sequences by tokens by heads by features.
    Tensor byHeads(const Tensor& rows) const {
        return rows.view({batch_.sequences, batch_.length, -1, layer_.headSize});
    }

    /// Queries and keys come out with their halves apart. That order is the same in both, and so changes no product.
    Tensor positioned(const Tensor& heads, WsSlot norm) const {
        Tensor values = has(norm) ? normalized(heads, layer_.norm, layer_.slots[norm]) : heads;
        if (layer_.rotations == nullptr) {
            return values;
        }
        const std::vector<Tensor> turn =
            layer_.rotations->values.narrow(0, batch_.cachedTokens, batch_.length).unsqueeze(1).chunk(2, -1);
        const std::vector<Tensor> pair =
            layer_.rotatesNeighbours ? values.unflatten(-1, {-1, 2}).unbind(-1) : values.chunk(2, -1);
        return at::cat(
            {pair[0].mul(turn[0]).addcmul_(pair[1], turn[1], -1), pair[1].mul(turn[0]).addcmul_(pair[0], turn[1])}, -1);
    }

    /// Caches the batch's keys or values, and returns them after those that its first token sees.
    Tensor withEarlier(const Tensor& fresh, int64_t half) const {
        const Tensor all =
            batch_.memory->values.view({1, -1, 2, layer_.keyValueHeads, layer_.headSize}).select(2, half);
        all.narrow(1, batch_.cachedTokens, batch_.length).copy_(fresh);
        const int64_t first = layer_.window > 0 ? std::max<int64_t>(batch_.cachedTokens + 1 - layer_.window, 0) : 0;
        return all.slice(1, first, batch_.cachedTokens + batch_.length);
    }

    Tensor forEachQueryHead(const Tensor& shared) const {
        const int64_t group = layer_.heads / layer_.keyValueHeads;
        return shared.transpose(1, 2).unsqueeze(2).expand({-1, -1, group, -1, -1}).flatten(1, 2);
    }

    Tensor maskFor(const Tensor& queries, int64_t seen) const {
        const int64_t earlier = seen - batch_.length;
        const Tensor mask = queries.new_ones({batch_.length, seen}, queries.options().dtype(at::kBool)).tril_(earlier);
        return layer_.window > 0 ? mask.triu_(earlier + 1 - layer_.window) : mask;
    }

    const WsLayer& layer_;
    const WsBatch& batch_;
};

Tensor statesOf(const WsBatch& batch) {
    return hostMatrix(batch.states, batch.sequences * batch.length, batch.width);
}

} // namespace

const char* runLayer(WsPlace place, const WsLayer* layer, const WsBatch* batch, WsAttention* used) {
    return runGuarded(place.threads, [&] {
        const Tensor onHost = statesOf(*batch);
        const Tensor states = onHost.to(deviceOf(place));
        const LayerPass pass(*layer, *batch);
        pass.addAttention(states, *used = layer->attention);
        pass.addMlp(states);
        onHost.copy_(states);
    });
}

const char* normalize(WsPlace place, WsNorm norm, const WsWeights* weights, const WsBatch* batch) {
    return runGuarded(place.threads, [&] {
        const Tensor onHost = statesOf(*batch);
        onHost.copy_(normalized(onHost.to(deviceOf(place)), norm, *weights));
    });
}

} // namespace ws
