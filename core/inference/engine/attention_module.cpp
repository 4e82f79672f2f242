#include "inference/engine/common_module.h"

#include <ATen/Context.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <mutex>

namespace ws {
namespace {

struct AttentionInputs {
    at::Tensor queries;
    at::Tensor keys;
    at::Tensor values;
    std::optional<at::Tensor> mask;

    bool isGrouped() const { return keys.size(1) != queries.size(1); }
};

AttentionInputs inputsFor(const WsAttentionCall& call, WsAttention backend) {
    const at::Tensor& queries = call.queries->values;
    // On a GPU these two take no float32.
    const bool needsHalves =
        queries.is_cuda() && queries.scalar_type() == at::kFloat && (backend == WsFlash || backend == WsCudnn);
    const at::ScalarType type = needsHalves ? at::kHalf : queries.scalar_type();
    const auto fitted = [&](const at::Tensor& heads) {
        const int64_t copies = backend == WsEfficient ? queries.size(1) / heads.size(1) : 1;
        return heads.to(type).unsqueeze(2).expand({-1, -1, copies, -1, -1}).flatten(1, 2);
    };
    return {queries.to(type), fitted(call.keys->values), fitted(call.values->values),
            call.mask != nullptr ? std::optional(call.mask->values.to(type)) : std::nullopt};
}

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
                                     call.scale, inputs.isGrouped()) > WsMath;
    } catch (const c10::Error&) {
        return false;
    }
}

} // namespace

const char* attend(const WsAttentionCall* call, WsAttention* backend, WsArray** out) {
    return runGuarded([&] {
        AttentionInputs inputs = inputsFor(*call, *backend);
        // The choice is the whole process's.
        static std::mutex mutex;
        std::unique_lock lock(mutex);
        allowOnly(*backend);
        if (*backend != WsMath && !isTaken(inputs, *call)) {
            allowOnly(*backend = WsMath);
            inputs = inputsFor(*call, WsMath);
        }
        if (*backend == WsFlash && inputs.queries.is_cpu()) {
            lock.unlock();
            *out = new WsArray{std::get<0>(at::_scaled_dot_product_flash_attention_for_cpu(
                inputs.queries, inputs.keys, inputs.values, 0, call->isCausal, inputs.mask, call->scale))};
            return;
        }
        *out = new WsArray{at::scaled_dot_product_attention(inputs.queries, inputs.keys, inputs.values, inputs.mask, 0,
                                                            call->isCausal, call->scale, inputs.isGrouped())};
    });
}

} // namespace ws
