#include "inference/engine/common_module.h"

#include <ATen/Context.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <mutex>

namespace ws {
namespace {

struct AttentionInputs {
    at::Tensor queries;
    at::Tensor keys;
    at::Tensor values;
    std::optional<at::Tensor> mask;

    AttentionInputs inHalves() const {
        const bool isAdded = mask && mask->is_floating_point();
        return {queries.to(at::kHalf), keys.to(at::kHalf), values.to(at::kHalf), isAdded ? mask->to(at::kHalf) : mask};
    }
};

void allowOnly(WsAttention backend) {
    at::Context& context = at::globalContext();
    context.setSDPUseMath(backend == WsMath);
    context.setSDPUseFlash(backend == WsFlash);
    context.setSDPUseMemEfficient(backend == WsEfficient);
    context.setSDPUseCuDNN(backend == WsCudnn);
}

bool isTaken(const AttentionInputs& inputs, const WsAttentionCall& call) {
    try {
        return at::_fused_sdp_choice(inputs.queries, inputs.keys, inputs.values, inputs.mask, 0, call.isCausal,
                                     call.scale) > WsMath;
    } catch (const c10::Error&) {
        return false;
    }
}

} // namespace

const char* attend(const WsAttentionCall* call, WsAttention* backend, WsArray** out) {
    return runGuarded([&] {
        const AttentionInputs plain{call->queries->values, call->keys->values, call->values->values,
                                    call->mask != nullptr ? std::optional(call->mask->values) : std::nullopt};
        // The choice is the whole process's.
        static std::mutex mutex;
        const std::scoped_lock lock(mutex);
        // On a GPU these two take no float32.
        const bool needsHalves = plain.queries.is_cuda() && (*backend == WsFlash || *backend == WsCudnn);
        const AttentionInputs fitted = needsHalves ? plain.inHalves() : plain;
        allowOnly(*backend);
        if (*backend != WsMath && !isTaken(fitted, *call)) {
            allowOnly(*backend = WsMath);
        }
        const AttentionInputs& given = *backend == WsMath ? plain : fitted;
        *out = new WsArray{at::scaled_dot_product_attention(given.queries, given.keys, given.values, given.mask, 0,
                                                            call->isCausal, call->scale)
                               .to(plain.queries.scalar_type())};
    });
}

} // namespace ws
