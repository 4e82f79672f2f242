#include "compute/steering.h"

#include "base/text.h"
#include "compute/throughput.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

namespace ws {
namespace {

/// One task in this many is repeated, which costs the CPU that share of doing it all.
constexpr int64_t tasksPerSpotCheck = 64;

class SteeredBackend final : public Backend {
public:
    explicit SteeredBackend(Steering steering)
        : request_(std::move(steering.request)), findGpu_(std::move(steering.findGpu)),
          prefersGpu_(std::move(steering.prefersGpu)) {
        adopt(steering.gpu);
    }

    std::string device() const override { return gpuTasks_ == 0 ? "cpu" : gpu_->device() + (usedCpu_ ? "+cpu" : ""); }
    std::string request() const override { return request_; }

    void expect(std::span<const WsTask> tensors) const override {
        const std::lock_guard lock(mutex_);
        if (findGpu_) {
            const FoundGpu found = findGpu_(tensors);
            adopt(found);
            findGpu_ = found.backend || !found.warnings.empty() ? nullptr : findGpu_;
        }
    }

    bool usesGpuFor(const WsTask& task) const override {
        try {
            return isGpuWorking_ && goesToGpu(task);
        } catch (const DeviceFailure& failure) {
            giveUp(failure);
            return false;
        }
    }

    std::vector<std::string> warnings() const override {
        const std::lock_guard lock(mutex_);
        return warnings_;
    }

    std::string note() const override {
        const std::lock_guard lock(mutex_);
        if (!isGpuWorking_) {
            return {};
        }
        std::vector<std::string> slower;
        for (const auto& [kind, prefersGpu] : choices_) {
            if (!prefersGpu && std::ranges::count(slower, kind.first->name) == 0) {
                slower.push_back(kind.first->name);
            }
        }
        if (!slower.empty()) {
            return fmt::format("The CPU took {}, which it does faster here than {} with its copies. Naming the GPU as "
                               "the device overrides that.",
                               join(slower, ", "), gpu_->device());
        }
        return gpuTasks_ == 0 ? "Of the weights' edits, a GPU takes L1 pruning and rounding to nearest without a "
                                "codebook, so these ran on the CPU."
                              : "";
    }

    TaskResult run(const WsTask& task) const override {
        try {
            if (usesGpuFor(task)) {
                const TaskResult result = gpu_->run(task);
                if (gpuTasks_++ % tasksPerSpotCheck == 0) {
                    spotCheck(task, result);
                }
                return result;
            }
        } catch (const DeviceFailure& failure) {
            giveUp(failure);
        }
        usedCpu_ = true;
        return cpuBackend()->run(task);
    }

private:
    void adopt(const FoundGpu& found) const {
        for (const std::string& warning : found.warnings) {
            spdlog::warn("{}", warnings_.emplace_back(warning));
        }
        if (found.backend) {
            gpu_ = found.backend;
            isGpuWorking_ = true;
        }
    }

    bool goesToGpu(const WsTask& task) const {
        if (!prefersGpu_) {
            return true;
        }
        // The other threads wait here, so that they do not disturb the timing.
        const std::lock_guard lock(mutex_);
        const Codec& codec = codecOf(task);
        const auto [choice, isNew] = choices_.try_emplace({&codec, task.type}, false);
        if (isNew) {
            choice->second = prefersGpu_(*gpu_, codec, task.type);
        }
        return choice->second;
    }

    /// The GPU's earlier results may be wrong too, so the job fails instead of continuing on the CPU.
    void spotCheck(const WsTask& task, TaskResult result) const {
        Trial expected(task);
        expected.runOn(*cpuBackend());
        if (const std::string_view output = expected.differenceFrom(task, result); !output.empty()) {
            fail("{} and the CPU disagree on the {} of {}; choose the CPU as the device, and report this with the "
                 "output of `weightscope doctor --self-test`.",
                 gpu_->device(), output, codecOf(task).name);
        }
    }

    void giveUp(const DeviceFailure& failure) const {
        if (isGpuWorking_.exchange(false)) {
            const std::lock_guard lock(mutex_);
            warnings_.push_back(
                fmt::format("The CPU finishes the job, with the same result, because {}.", failure.what()));
            spdlog::warn("{}", warnings_.back());
        }
    }

    std::string request_;
    mutable BackendPtr gpu_; ///< Set once, before `isGpuWorking_`
    mutable decltype(Steering::findGpu) findGpu_;
    PrefersGpu prefersGpu_;
    mutable std::mutex mutex_;
    mutable std::vector<std::string> warnings_;
    mutable std::map<std::pair<const Codec*, WsValueType>, bool> choices_;
    mutable std::atomic<int64_t> gpuTasks_ = 0;
    mutable std::atomic<bool> usedCpu_ = false;
    mutable std::atomic<bool> isGpuWorking_ = false;
};

} // namespace

PrefersGpu whereFaster(int threads) {
    return [threads](const Backend& gpu, const Codec& codec, WsValueType type) {
        constexpr std::chrono::milliseconds duration(10);
        return throughputOf(gpu, codec, type, threads, duration) >
               throughputOf(*cpuBackend(), codec, type, threads, duration);
    };
}

BackendPtr steeredBackend(Steering steering) {
    return std::make_shared<SteeredBackend>(std::move(steering));
}

} // namespace ws
