#include "inference/engine/common_module.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>

#include <mutex>
#include <string>

namespace ws {
namespace {

/// The count is each thread's own, but setting it touches what threads share.
void useThreads(int32_t threads) {
    static std::mutex mutex;
    thread_local int32_t current = 0;
    if (threads != current) {
        const std::scoped_lock lock(mutex);
        at::internal::lazy_init_num_threads(); // Or else it would run later, with another thread's count.
        at::set_num_threads(threads);
        current = threads;
    }
}

/// MKL picks a vector function's kernel at its first call. If several threads make that call together, one may get
/// a kernel of half the precision, so a single element goes first.
void settleVectorMath() {
    for (const at::ScalarType type : {at::kFloat, at::kDouble}) {
        at::empty({1}, type).fill_(1).exp_().sqrt_();
    }
}

const char* tryDevice(WsPlace place) {
    return runGuarded(place.threads, [&] {
        const at::Tensor ones = at::empty({2, 2}, at::TensorOptions(deviceOf(place))).fill_(1);
        TORCH_CHECK(ones.mm(ones).sum().item<float>() == 8, "a product of matrices came out wrong");
    });
}

const char* peakDeviceBytes(WsPlace place, int64_t* out) {
    return runGuarded(place.threads,
                      [&] { *out = at::accelerator::getDeviceStats(deviceOf(place).index()).reserved_bytes[0].peak; });
}

const char* returnMemory(WsPlace place) {
    return runGuarded(place.threads, [] { at::accelerator::emptyCache(); });
}

const char* makeArray(WsPlace place, float* values, int64_t rows, int64_t columns, WsArray** out) {
    return runGuarded(place.threads, [&] {
        *out = new WsArray{values != nullptr ? hostMatrix(values, rows, columns).to(deviceOf(place))
                                             : at::empty({rows, columns}, at::TensorOptions(deviceOf(place)))};
    });
}

void releaseArray(WsArray* array) {
    delete array;
}

} // namespace

const char* runGuarded(int32_t threads, const std::function<void()>& work) {
    thread_local std::string failure;
    try {
        useThreads(threads);
        const c10::InferenceMode noGradients;
        static std::once_flag settled;
        std::call_once(settled, settleVectorMath);
        work();
        return nullptr;
    } catch (const c10::Error& error) {
        failure = error.what_without_backtrace();
    } catch (const std::exception& error) {
        failure = error.what();
    }
    return failure.c_str();
}

at::Device deviceOf(WsPlace place) {
    return place.device == wsCpu ? at::Device(at::kCPU)
                                 : at::Device(at::kCUDA, static_cast<c10::DeviceIndex>(place.device));
}

at::Tensor hostMatrix(const float* values, int64_t rows, int64_t columns) {
    return at::from_blob(const_cast<float*>(values), {rows, columns}, at::kFloat);
}

WsNetworkApi networkApi() {
    return {tryDevice, peakDeviceBytes, returnMemory, makeArray, releaseArray, runLayer, normalize, addLogits};
}

} // namespace ws
