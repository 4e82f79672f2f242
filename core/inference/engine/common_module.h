#pragma once

// What the files of the LibTorch module share.

#include "inference/engine/array_api.h"

#include <ATen/core/Tensor.h>

#include <functional>

struct WsArray {
    at::Tensor values;
};

namespace ws {

/// Runs `work` without gradients. Returns null, or the message of what it threw.
const char* runGuarded(const std::function<void()>& work);
/// The same on so many threads, which the calling thread then keeps to.
const char* runGuarded(int32_t threads, const std::function<void()>& work);

/// From now on, large blocks of the CPU's memory are used again, which saves faulting their pages in.
void poolHostMemory();
void emptyHostPool();

const char* attend(const WsAttentionCall* call, WsAttention* backend, WsArray** out);
WsArrayApi arrayApi();

} // namespace ws
