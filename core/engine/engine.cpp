#include "engine/engine.h"

#include "base/error.h"
#include "base/system.h"

namespace ws {

Engine::Engine(const fs::path& modules) : path_(modules / "libweightscope-engine.so") {
    if (!fs::exists(path_)) {
        fail("This build has no LibTorch module; run ./dev build, or configure with WEIGHTSCOPE_TORCH_DIR.");
    }
    const SharedLibrary library(path_);
    const auto entry = library.function<decltype(weightscopeEngineModule)>("weightscopeEngineModule");
    if (entry == nullptr || entry()->version != wsEngineVersion) {
        fail("The LibTorch module does not load ({}); run ./dev build again.",
             library ? "it belongs to another version of Weightscope" : library.failure());
    }
    module_ = entry();
}

std::vector<double> Engine::singularValues(int64_t rows, int64_t columns, const ReadRows& read, int threads) const {
    struct Callback {
        const ReadRows* read;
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
    std::vector<double> values(static_cast<size_t>(columns));
    const char* failure = module_->singularValues(&matrix, threads, values.data());
    if (callback.failure) {
        std::rethrow_exception(callback.failure);
    }
    if (failure != nullptr) {
        fail("LibTorch could not compute the singular values ({}).", failure);
    }
    return values;
}

} // namespace ws
