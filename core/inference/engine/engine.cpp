#include "inference/engine/engine.h"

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

constexpr const char* moduleFile = "libweightscope-engine.so";
constexpr const char* torchVariable = "WEIGHTSCOPE_LIBTORCH";
constexpr const char* torchLibrary = "libtorch_cpu.so";
/// Such as "2.13". LibTorch's C++ interface changes with each such release.
constexpr std::string_view builtRelease = WEIGHTSCOPE_TORCH_RELEASE;

fs::path cudaLibraryPath() {
    return SharedLibrary(torchLibrary).path().parent_path() / "libtorch_cuda.so";
}

/// The module that was built for this LibTorch.
fs::path moduleFor(const SharedLibrary& torch, const fs::path& modules) {
    constexpr std::string_view firstThatTells = "2.9";
    const auto tell = torch.function<uint64_t()>("aoti_torch_abi_version");
    const std::string release = tell != nullptr ? fmt::format("{}.{}", tell() >> 56, tell() >> 48 & 0xFF)
                                                : fmt::format("older than {}", firstThatTells);
    if (release == builtRelease || (tell == nullptr && naturalLess(builtRelease, firstThatTells))) {
        return modules / moduleFile;
    }
    fs::path other = modules / fmt::format("libweightscope-engine-{}.so", release);
    if (!fs::exists(other)) {
        throw ProblemError({fmt::format("the LibTorch in {} is {}, and Weightscope was built for {}",
                                        torch.path().parent_path().string(), release, builtRelease),
                            fmt::format("set {} to a LibTorch {}, or unset it", torchVariable, builtRelease)});
    }
    return other;
}

/// Loaded first, it takes the place of the one that the module would find. Returns the module to load.
fs::path loadChosenTorch(const fs::path& modules) {
    const fs::path folder = environmentVariable(torchVariable);
    if (folder.empty()) {
        return modules / moduleFile;
    }
    const fs::path library = fs::absolute(folder) / "lib" / torchLibrary;
    const std::string fix = fmt::format("set it to the folder of a LibTorch {}, or unset it", builtRelease);
    if (std::error_code unreadable; !fs::exists(library, unreadable)) {
        throw ProblemError({fmt::format("{} is set, but there is no {}", torchVariable, library.string()), fix});
    }
    const SharedLibrary torch(library);
    if (!torch) {
        throw ProblemError(loadProblem(fmt::format("the LibTorch that {} names", torchVariable), torch.failure(), fix));
    }
    return moduleFor(torch, modules);
}

} // namespace

bool Engine::isInstalled(const fs::path& modules) {
    return fs::exists(modules / moduleFile);
}

Engine::Engine(const fs::path& modules) : path_(modules / moduleFile) {
    constexpr const char* renew = "install or build Weightscope again";
    if (!fs::exists(path_)) {
        throw ProblemError(
            {"this build has no LibTorch module", "install the package weightscope-engine, or build with ./dev build"});
    }
    path_ = loadChosenTorch(modules);
    const SharedLibrary library(path_);
    if (!library) {
        throw ProblemError(loadProblem("the LibTorch module", library.failure(), renew));
    }
    const auto entry = library.function<decltype(weightscopeEngineModule)>("weightscopeEngineModule");
    if (moduleFor(SharedLibrary(torchLibrary), modules) != path_ || entry == nullptr ||
        entry()->version != wsEngineVersion) {
        throw ProblemError({"the LibTorch module belongs to another version of Weightscope", renew});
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

void Engine::keepGpuUsable() const {
    if (SharedLibrary("libcuda.so.1")) {
        const SharedLibrary loaded(cudaLibraryPath());
    }
}

std::optional<Problem> Engine::startGpu(int index) const {
    const fs::path library = cudaLibraryPath();
    if (!fs::exists(library)) {
        return Problem{"this LibTorch has no CUDA",
                       fmt::format("set {} to a CUDA build of LibTorch {}", torchVariable, builtRelease)};
    }
    if (const SharedLibrary loaded(library); !loaded) {
        return loadProblem("LibTorch's CUDA library", loaded.failure(), "install PyTorch again");
    }
    if (const char* failure = arrays().tryDevice(index)) {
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
