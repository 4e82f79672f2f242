#include "engine/engine.h"

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "hardware/load_problem.h"

namespace ws {
namespace {

/// Carries what `read` throws around the module, which no exception may cross.
void callOnMatrix(int64_t rows, int64_t columns, const Engine::ReadRows& read,
                  const std::function<const char*(const WsMatrix*)>& call) {
    struct Callback {
        const Engine::ReadRows* read;
        std::exception_ptr failure;
    } callback{&read, nullptr};
    const auto readRows = [](void* context, int64_t firstRow, int64_t rowCount, double* out) {
        auto& self = *static_cast<Callback*>(context);
        try {
            (*self.read)(firstRow, rowCount, out);
        } catch (...) {
            self.failure = std::current_exception();
        }
        return !self.failure;
    };
    const WsMatrix matrix{rows, columns, &callback, readRows};
    const char* failure = call(&matrix);
    if (callback.failure) {
        std::rethrow_exception(callback.failure);
    }
    if (failure != nullptr) {
        fail("LibTorch could not compute the singular values ({}).", failure);
    }
}

} // namespace

Engine::Engine(const fs::path& modules) : path_(modules / "libweightscope-engine.so") {
    if (!fs::exists(path_)) {
        throw ProblemError(
            {"this build has no LibTorch module", "run ./dev build, or configure with WEIGHTSCOPE_TORCH_DIR"});
    }
    const SharedLibrary library(path_);
    if (!library) {
        throw ProblemError(loadProblem("the LibTorch module", library.failure(), "run ./dev build again"));
    }
    const auto entry = library.function<decltype(weightscopeEngineModule)>("weightscopeEngineModule");
    if (entry == nullptr || entry()->version != wsEngineVersion) {
        throw ProblemError({"the LibTorch module belongs to another version of Weightscope", "run ./dev build again"});
    }
    module_ = entry();
}

std::vector<double> Engine::singularValues(int64_t rows, int64_t columns, const ReadRows& read, int threads) const {
    std::vector<double> values(static_cast<size_t>(columns));
    callOnMatrix(rows, columns, read,
                 [&](const WsMatrix* matrix) { return module_->singularValues(matrix, threads, values.data()); });
    return values;
}

WsSpectrumEstimate Engine::estimateSpectrum(int64_t rows, int64_t columns, const ReadRows& read, int threads) const {
    WsSpectrumEstimate estimate{};
    callOnMatrix(rows, columns, read,
                 [&](const WsMatrix* matrix) { return module_->estimateSpectrum(matrix, threads, &estimate); });
    return estimate;
}

std::optional<Problem> Engine::startGpu(int index) const {
    const fs::path library = SharedLibrary("libtorch_cpu.so").path().parent_path() / "libtorch_cuda.so";
    if (!fs::exists(library)) {
        return Problem{"this LibTorch has no CUDA", "build with a WEIGHTSCOPE_TORCH_DIR that has it"};
    }
    if (const SharedLibrary loaded(library); !loaded) {
        return loadProblem("LibTorch's CUDA library", loaded.failure(), "install PyTorch again");
    }
    if (const char* failure = network().tryDevice({index, 1})) {
        return Problem{fmt::format("LibTorch cannot use GPU {} ({})", index, split(failure, '\n').front()),
                       "see `weightscope doctor`, or choose the CPU as the device"};
    }
    return std::nullopt;
}

void Engine::padComponent(const WsComponent& component, void* out) const {
    if (const char* failure = module_->padComponent(&component, out)) {
        fail("LibTorch could not pad a nested {} tensor ({}); leave it nested.", component.dtype, failure);
    }
}

} // namespace ws
