#include "engine/lanczos_module.h"
#include "engine/module_api.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_nested_view_from_buffer.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/linalg_eigvalsh.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>
#include <torch/version.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <string>

namespace {

constexpr int64_t blockElements = int64_t{1} << 21;

// The roots of the eigenvalues of AᵀA. That product is summed a block of rows at a time, so memory does
// not grow with the long side. In float64 each value is good to about 1e-7 of the largest.
const char* computeSingularValues(const WsMatrix& matrix, double* out) {
    const c10::InferenceMode noGradients;
    const int64_t blockRows = std::max<int64_t>(1, blockElements / matrix.columns);
    const at::Tensor gram = at::zeros({matrix.columns, matrix.columns}, at::kDouble);
    for (int64_t row = 0; row < matrix.rows; row += blockRows) {
        const at::Tensor block = at::empty({std::min(blockRows, matrix.rows - row), matrix.columns}, at::kDouble);
        if (!matrix.readRows(matrix.context, row, block.size(0), block.data_ptr<double>())) {
            return "the matrix could not be read";
        }
        gram.addmm_(block.t(), block);
    }
    const at::Tensor values = at::linalg_eigvalsh(gram).clamp_min(0).sqrt().flip(0).contiguous();
    std::copy_n(values.data_ptr<double>(), matrix.columns, out);
    return nullptr;
}

void padOne(const WsComponent& component, void* out) {
    const c10::InferenceMode noGradients;
    const at::Tensor values = at::from_blob(component.values, {component.shape, static_cast<size_t>(component.rank)},
                                            c10::getStringToDtypeMap().at(component.dtype));
    std::vector<int64_t> shape{1};
    shape.insert(shape.end(), component.paddedShape, component.paddedShape + component.rank);
    const auto row = [](at::IntArrayRef numbers) {
        const at::Tensor table = at::empty({1, std::ssize(numbers)}, at::kLong);
        std::ranges::copy(numbers, table.data_ptr<int64_t>());
        return table;
    };
    // A view, since PyTorch cannot copy every type into a nested tensor.
    const at::Tensor nested = at::_nested_view_from_buffer(values.view(-1), row(values.sizes()), row(values.strides()),
                                                           at::zeros({1}, at::kLong));
    const at::Tensor padded = nested.to_padded_tensor(component.padding, shape).contiguous();
    std::memcpy(out, padded.const_data_ptr(), padded.nbytes());
}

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

template <typename Work>
const char* runGuarded(int32_t threads, const Work& work) {
    thread_local std::string failure;
    try {
        useThreads(threads);
        return work();
    } catch (const c10::Error& error) {
        failure = error.what_without_backtrace();
    } catch (const std::exception& error) {
        failure = error.what();
    }
    return failure.c_str();
}

const char* singularValues(const WsMatrix* matrix, int32_t threads, double* out) {
    return runGuarded(threads, [&] { return computeSingularValues(*matrix, out); });
}

const char* estimateSpectrum(const WsMatrix* matrix, int32_t threads, WsSpectrumEstimate* out) {
    return runGuarded(threads, [&]() -> const char* {
        ws::estimateByLanczos(*matrix, *out);
        return nullptr;
    });
}

const char* padComponent(const WsComponent* component, void* out) {
    return runGuarded(1, [&]() -> const char* {
        padOne(*component, out);
        return nullptr;
    });
}

} // namespace

const WsEngineModule* weightscopeEngineModule() {
    static const WsEngineModule table{wsEngineVersion, TORCH_VERSION, singularValues, estimateSpectrum, padComponent};
    return &table;
}
