#pragma once

// What the files of the LibTorch module share.

#include "inference/engine/network_api.h"

#include <ATen/core/Tensor.h>

#include <functional>

struct WsArray {
    at::Tensor values;
};

namespace ws {

/// Runs `work` without gradients on so many threads. Returns null, or the message of what it threw.
const char* runGuarded(int32_t threads, const std::function<void()>& work);

at::Device deviceOf(WsPlace place);

/// Refers to `values`.
at::Tensor hostMatrix(const float* values, int64_t rows, int64_t columns);

const char* runLayer(WsPlace place, const WsLayer* layer, const WsBatch* batch, WsAttention* used);
const char* normalize(WsPlace place, WsNorm norm, const WsWeights* weights, const WsBatch* batch);
const char* addLogits(WsPlace place, const WsLogitBlock* block);
WsNetworkApi networkApi();

} // namespace ws
