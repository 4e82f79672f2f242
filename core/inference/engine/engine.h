#pragma once

#include "hardware/problem.h"
#include "inference/engine/module_api.h"

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ws {

/// The LibTorch module. Constructing one loads it, which takes a moment the first time.
class Engine {
public:
    using ReadRows = std::function<void(int64_t firstRow, int64_t rowCount, double* out)>;

    /// Fails with the cause if the module is absent or does not load.
    explicit Engine(const std::filesystem::path& modules);

    static bool isInstalled(const std::filesystem::path& modules);

    const std::filesystem::path& path() const { return path_; }
    std::string torchVersion() const { return module_->torchVersion; }

    /// Largest first, for a matrix with no more columns than rows. What `read` throws is passed on.
    std::vector<double> singularValues(int64_t rows, int64_t columns, const ReadRows& read, int threads) const;
    /// The leading ones, from `wsEstimatePasses` readings of such a matrix with at least `wsFewestEstimatedColumns`.
    WsSpectrumEstimate estimateSpectrum(int64_t rows, int64_t columns, const ReadRows& read, int threads) const;
    /// Safe from any thread.
    void padComponent(const WsComponent& component, void* out) const;

    const WsArrayApi& arrays() const { return module_->arrays; }
    const WsInputApi& inputs() const { return module_->inputs; }
    /// A convolution on the CPU makes LibTorch look for its CUDA library once and for all. Call this before any, or no
    /// later job of the process could use a GPU.
    void keepGpuUsable() const;
    /// Loads LibTorch's CUDA library, which takes seconds. Empty if this GPU then computes.
    std::optional<Problem> startGpu(int index) const;

private:
    std::filesystem::path path_;
    const WsEngineModule* module_ = nullptr;
};

} // namespace ws
