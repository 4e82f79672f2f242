#pragma once

#include "inference/array.h"
#include "inference/engine/engine.h"
#include "inference/module.h"
#include "inference/settings.h"

#include <chrono>
#include <set>

namespace ws {

/// One job's use of the engine: its device, the weights that are on it, and where the time went. For one thread.
class Session {
public:
    /// What happens where the GPU that was asked for by name cannot be used.
    enum class WithoutGpu : uint8_t { Fail, UseCpu };

    Session(Job& job, const RunSettings& settings, WithoutGpu withoutGpu = WithoutGpu::Fail);
    ~Session();
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    Job& job() const { return job_; }
    bool isOnGpu() const { return device_ != wsCpu; }
    /// Of all that changes the last digits of a result.
    Key key() const { return makeKey("session", device_, static_cast<int>(attention_)); }

    /// The operations of a small model are too short to share, and threads only wait for each other.
    void useOneThread() const { checkArrayCall(engine_.arrays().useThreads(1)); }
    /// From now on weights stay in memory once loaded, as far as they fit.
    void keepWeights();
    void dropKeptWeights();
    /// From now on, the tensor with one of these keys is read from the one that it leads to, which has its shape.
    void substitute(std::map<Key, TensorPtr> substitutes);
    /// Does the scans that the module's tensors depend on, which may report stages of their own.
    void prepare(const Module& module);

    /// A tensor in float32 on the device, or a range of its first dimension. It is held until `releaseWeights`.
    Array load(const TensorPtr& wanted, std::optional<Range> rows = std::nullopt);
    void releaseWeights() { held_.clear(); }
    /// The same columns of some rows of a table.
    Array lookUp(const TensorPtr& wanted, std::span<const int64_t> rows, Range columns);
    Array place(const Array& array) const { return array.onDevice(device_); }

    /// A linear layer's matrix, as outputs by inputs.
    Array matrixOf(const Module& module);
    /// Empty if it has none.
    Array biasOf(const Module& module);
    Array project(const Module& module, const Array& input);
    /// The input is pictures by channels by height by width. `matrix`, if given, stands in for the module's own.
    Array convolve(const Convolution& convolution, const Array& input, const Array& matrix = {});

    Array attend(const WsAttentionCall& call);
    /// For attention that no back end offers, which is computed from plain products.
    void noteOwnAttention() { attentionsUsed_.insert(WsMath); }

    /// How many tokens went through a whole model.
    void countTokens(double tokens) { tokens_ += tokens; }
    void warn(const std::string& warning);
    RunReport report() const;

private:
    using Clock = std::chrono::steady_clock;

    void chooseDevice(const DeviceRequest& request, WithoutGpu withoutGpu);
    void chooseAttention(Attention wanted);
    const TensorPtr& sourceOf(const TensorPtr& tensor) const;
    const Reader& readerOf(const TensorPtr& tensor);

    Job& job_;
    Clock::time_point start_ = Clock::now();
    Engine engine_;
    int32_t device_ = wsCpu;
    int64_t deviceBytes_ = 0; ///< Free at the start
    WsAttention attention_ = WsFlash;
    std::set<WsAttention> attentionsUsed_;
    std::map<Key, Reader> readers_;
    std::map<Key, TensorPtr> substitutes_;
    std::map<Key, Array> held_;
    std::map<Key, Array> kept_;
    int64_t roomToKeep_ = 0;
    Clock::duration loading_{};
    double tokens_ = 0;
    std::vector<std::string> warnings_;
};

} // namespace ws
