#pragma once

#include "inference/array.h"
#include "inference/engine/engine.h"
#include "inference/linear.h"
#include "inference/module.h"
#include "inference/settings.h"

#include <any>
#include <chrono>
#include <mutex>
#include <set>

namespace ws {

/// Where a session computes.
struct Placement {
    int32_t device = wsCpu;
    int64_t deviceBytes = 0;  ///< Free at the start
    bool hasBfloat16 = false; ///< Of a GPU
    RunPrecision precision = RunPrecision::Float32;
    bool isShortOfMemory = false;
    std::vector<std::string> warnings{};
};

/// One job's use of the engine: its device, the weights that are on it, and where the time went. `runInSession` makes
/// one. It is for that thread, and for the work that it gives to `forEach`.
class Session {
public:
    using Clock = std::chrono::steady_clock;

    Session(Job& job, Engine engine, const RunSettings& settings, const Placement& placement, Clock::time_point start);
    ~Session();
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    Job& job() const { return job_; }
    const Engine& engine() const { return engine_; }
    bool isOnGpu() const { return device_ != wsCpu; }
    /// A GPU needs them to be busy. On the CPU they would only leave the cache.
    bool takesLargeBatches() const { return isOnGpu() && deviceRoom_ > 0; }
    RunPrecision precision() const { return precision_; }
    /// Of the arrays that are multiplied. int16 is only within a product.
    ArrayType productType() const { return arrayTypeOf(precision_); }
    /// Of all that changes the last digits of a result.
    Key key() const { return makeKey("session", device_, attention_, precision_, engine_.torchVersion()); }

    /// The operations of a small model are too short to share, and threads only wait for each other.
    void useOneThread() const { checkArrayCall(engine_.arrays().useThreads(1)); }
    /// Whether `forEach` gives each thread items of its own. That beats sharing out every operation, if there are
    /// enough.
    bool spreads(int64_t items) const { return !isOnGpu() && !isSpreading_ && items >= 2 * int64_t{job_.threads()}; }
    bool isSpreading() const { return isSpreading_; }
    void forEach(int64_t items, const std::function<void(int64_t)>& work);
    /// From now on weights stay in memory once loaded, as far as they fit.
    void keepWeights();
    /// The same only where reading them again would be most of the work.
    void keepWeightsOnGpu();
    void dropKeptWeights();
    /// From now on, the tensor with one of these keys is read from the one that it leads to, which has its shape.
    void substitute(std::map<Key, TensorPtr> substitutes);
    /// Does the scans that the module's tensors depend on, which may report stages of their own.
    void prepare(const Module& module);

    /// A tensor in float32 on the device, or a range of its first dimension. It is held until `releaseWeights`.
    Array load(const TensorPtr& wanted, std::optional<Range> rows = std::nullopt);
    void releaseWeights();
    /// The same columns of some rows of a table.
    Array lookUp(const TensorPtr& wanted, std::span<const int64_t> rows, Range columns);
    Array place(const Array& array) const { return array.onDevice(device_); }

    /// A linear layer's matrix, as outputs by inputs.
    Array matrixOf(const Module& module);
    /// Empty if it has none.
    Array biasOf(const Module& module);
    /// It is held as weights are. `outputs` chooses some of them.
    Linear linearOf(const Module& module, std::optional<Range> outputs = std::nullopt);
    /// For a matrix that is not the model's own.
    Linear linearOf(const Array& matrix, const Array& bias = {}) const { return {job_, precision_, matrix, bias}; }
    Array project(const Module& module, const Array& input) { return linearOf(module)(input); }
    /// The input is pictures by channels by height by width. `matrix`, if given, stands in for the module's own.
    Array convolve(const Convolution& convolution, const Array& input, const Array& matrix = {});

    /// Of sequences by heads by tokens by features. Keys and values may have fewer heads, and `mask` may be empty.
    Array attend(const Array& queries, const Array& keys, const Array& values, const Array& mask, bool isCausal,
                 double scale);
    /// For attention that no back end offers, which is computed from plain products.
    void noteOwnAttention() { noteAttention(WsMath); }

    /// How many tokens went through a whole model.
    void countTokens(double tokens) { tokens_ += tokens; }
    void warn(const std::string& warning);
    RunReport report() const;

private:
    WsAttention attentionFor(bool hasMask) const;
    bool noteAttention(WsAttention used);
    Array read(const TensorPtr& tensor, std::optional<Range> rows, ArrayType type);
    Array readToGpu(const Reader& reader, DType dtype, Range elements, ArrayType type);
    template <typename Loaded>
    Loaded cached(const Key& key, const std::function<std::pair<Loaded, int64_t>()>& loadWithBytes);
    const TensorPtr& sourceOf(const TensorPtr& tensor) const;
    const Reader& readerOf(const TensorPtr& tensor);

    Job& job_;
    Clock::time_point start_;
    Engine engine_;
    int32_t device_;
    int64_t deviceRoom_;      ///< Free at the start, or 0 once that has proved too little
    int64_t queuedBytes_ = 0; ///< Of pinned memory that copies to the GPU may still be reading
    RunPrecision precision_;
    Attention attention_;
    bool isSpreading_ = false;
    std::mutex mutex_; ///< For what follows, while it spreads
    std::set<WsAttention> attentionsUsed_;
    std::map<Key, Reader> readers_;
    std::map<Key, TensorPtr> substitutes_;
    std::map<Key, std::any> held_; ///< Arrays and linear layers
    std::map<Key, std::any> kept_;
    int64_t roomToKeep_ = 0;
    Clock::duration loading_{};
    double tokens_ = 0;
    std::vector<std::string> warnings_;
};

} // namespace ws
