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
    SteeredBackend(BackendPtr gpu, PrefersGpu prefersGpu, std::vector<std::string> warnings)
        : gpu_(std::move(gpu)), prefersGpu_(std::move(prefersGpu)), warnings_(std::move(warnings)) {
        for (const std::string& warning : warnings_) {
            spdlog::warn("{}", warning);
        }
    }

    std::string device() const override { return gpuTasks_ == 0 ? "cpu" : gpu_->device() + (usedCpu_ ? "+cpu" : ""); }
    std::string bestDevice() const override { return mayUseGpu() ? gpu_->device() : "cpu"; }
    bool mayUseGpu() const override { return gpu_ && !hasFailed_; }

    std::vector<std::string> warnings() const override {
        const std::lock_guard lock(mutex_);
        return warnings_;
    }

    std::string note() const override {
        const std::lock_guard lock(mutex_);
        if (!mayUseGpu()) {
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
        return gpuTasks_ == 0 ? "Only L1 pruning and rounding to nearest without a codebook have work for a GPU, so "
                                "all of this ran on the CPU."
                              : "";
    }

    TaskResult run(const WsTask& task) const override {
        try {
            if (mayUseGpu() && goesToGpu(task)) {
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
        if (!hasFailed_.exchange(true)) {
            const std::lock_guard lock(mutex_);
            warnings_.push_back(
                fmt::format("The CPU finishes the job, with the same result, because {}.", failure.what()));
            spdlog::warn("{}", warnings_.back());
        }
    }

    BackendPtr gpu_;
    PrefersGpu prefersGpu_;
    mutable std::mutex mutex_;
    mutable std::vector<std::string> warnings_;
    mutable std::map<std::pair<const Codec*, WsValueType>, bool> choices_;
    mutable std::atomic<int64_t> gpuTasks_ = 0;
    mutable std::atomic<bool> usedCpu_ = false;
    mutable std::atomic<bool> hasFailed_ = false;
};

} // namespace

PrefersGpu whereFaster(int threads) {
    return [threads](const Backend& gpu, const Codec& codec, WsValueType type) {
        constexpr std::chrono::milliseconds duration(10);
        return throughputOf(gpu, codec, type, threads, duration) >
               throughputOf(*cpuBackend(), codec, type, threads, duration);
    };
}

BackendPtr steeredBackend(BackendPtr gpu, PrefersGpu prefersGpu, std::vector<std::string> warnings) {
    return std::make_shared<SteeredBackend>(std::move(gpu), std::move(prefersGpu), std::move(warnings));
}

} // namespace ws
