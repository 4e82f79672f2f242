#include "inference/engine/common_module.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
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

} // namespace

const char* runGuarded(const std::function<void()>& work) {
    thread_local std::string failure;
    try {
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

const char* runGuarded(int32_t threads, const std::function<void()>& work) {
    return runGuarded([&] {
        useThreads(threads);
        work();
    });
}

} // namespace ws
