#include "compute/backend.h"

#include "base/error.h"
#include "compute/cpu/kernels.h"

#include <mutex>
#include <vector>

namespace ws {
namespace {

class CpuBackend final : public Backend {
public:
    std::string device() const override { return "cpu"; }

    // The caller is one of the scheduler's workers already, so the work runs when it waits.
    std::future<void> encodeNf4(const WsNf4Chunk& chunk) const override {
        return std::async(std::launch::deferred, [chunk] { cpu::encodeNf4(chunk); });
    }
};

class ModuleBackend final : public Backend, public std::enable_shared_from_this<ModuleBackend> {
public:
    ModuleBackend(const WsComputeModule& module, int device) : module_(module), device_(device) {}

    std::string device() const override { return fmt::format("cuda:{}", device_); }

    std::future<void> encodeNf4(const WsNf4Chunk& chunk) const override {
        Lane lane = takeLane();
        check(module_.startNf4(lane.get(), &chunk));
        // A lane whose chunk failed or was abandoned is closed, not reused.
        return std::async(std::launch::deferred, [self = shared_from_this(), lane = std::move(lane), chunk]() mutable {
            self->check(self->module_.finishNf4(lane.get(), &chunk));
            const std::lock_guard lock(self->mutex_);
            self->idleLanes_.push_back(std::move(lane));
        });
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
            fail("{} failed ({}); choose the CPU as the device.", device(), failure);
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
