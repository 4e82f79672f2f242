#include "compute/backend.h"

#include "compute/cpu/tasks.h"

#include <mutex>

namespace ws {
namespace {

class CpuBackend final : public Backend {
public:
    std::string device() const override { return "cpu"; }
    TaskResult run(const WsTask& task) const override { return {cpu::runTask(task), false}; }
};

class ModuleBackend final : public Backend {
public:
    ModuleBackend(const WsComputeModule& module, int device) : module_(module), device_(device) {}

    std::string device() const override { return fmt::format("cuda:{}", device_); }
    bool usesGpuFor(const WsTask& /*task*/) const override { return true; }

    TaskResult run(const WsTask& task) const override {
        // A lane whose task failed is closed, not reused.
        Lane lane = takeLane();
        TaskResult result{false, task.errorSums != nullptr};
        check(module_.run(lane.get(), &task, &result.fits));
        const std::lock_guard lock(mutex_);
        idleLanes_.push_back(std::move(lane));
        return result;
    }

private:
    using Lane = std::unique_ptr<WsLane, void (*)(WsLane*)>;

    Lane takeLane() const {
        if (const std::lock_guard lock(mutex_); !idleLanes_.empty()) {
            Lane lane = std::move(idleLanes_.back());
            idleLanes_.pop_back();
            return lane;
        }
        WsLane* lane = nullptr;
        check(module_.openLane(device_, &lane));
        return {lane, module_.closeLane};
    }

    void check(const char* failure) const {
        if (failure != nullptr) {
            fail<DeviceFailure>("{} failed ({})", device(), failure);
        }
    }

    const WsComputeModule& module_;
    int device_;
    mutable std::mutex mutex_;
    mutable std::vector<Lane> idleLanes_;
};

} // namespace

BackendPtr cpuBackend() {
    static const BackendPtr backend = std::make_shared<CpuBackend>();
    return backend;
}

BackendPtr moduleBackend(const WsComputeModule& module, int device) {
    return std::make_shared<ModuleBackend>(module, device);
}

} // namespace ws
