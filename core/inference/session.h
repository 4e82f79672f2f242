#pragma once

#include "inference/engine/engine.h"
#include "inference/network.h"
#include "inference/settings.h"

#include <chrono>
#include <set>

namespace ws {

using ArrayPtr = std::shared_ptr<WsArray>;

/// One job's use of the engine: its device, the weights that are on it, and where the time went. For one thread.
class Session {
public:
    Session(Job& job, const RunSettings& settings);
    ~Session();
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    Job& job() const { return job_; }
    bool isOnGpu() const { return place_.device != wsCpu; }
    WsAttention attention() const { return attention_; }
    /// Of all that changes the last digits of a result.
    Key key() const { return makeKey("session", place_.device, static_cast<int>(attention_)); }

    /// From now on weights stay in memory once loaded, as far as they fit.
    void keepWeights();

    /// Does the scans that the network's weights depend on, which may report stages of their own.
    void prepare(const Network& network);
    void read(const TensorPtr& tensor, Range range, float* out);
    /// Rows of a matrix, or a vector as one row. They last until something else is loaded into the same `buffer`.
    ArrayPtr load(const TensorPtr& tensor, size_t buffer, std::optional<Range> rows = std::nullopt);
    /// It owns the values, or is uninitialised without any.
    ArrayPtr makeArray(std::vector<float> values, int64_t rows, int64_t columns);

    void runLayer(const WsLayer& layer, const WsBatch& batch);
    void normalize(WsNorm norm, const WsWeights& weights, const WsBatch& batch);
    void addLogits(const WsLogitBlock& block);

    /// How many tokens went through a whole model.
    void countTokens(double tokens) { tokens_ += tokens; }
    void warn(const std::string& warning);
    RunReport report() const;

private:
    using Clock = std::chrono::steady_clock;
    using Floats = std::shared_ptr<float>;

    void chooseDevice(const DeviceRequest& request);
    void chooseAttention(Attention wanted);
    const Reader& readerOf(const TensorPtr& tensor);
    ArrayPtr wrap(const Floats& values, int64_t rows, int64_t columns);
    void check(const char* failure) const;
    void compute(const std::function<const char*()>& call);

    Job& job_;
    Clock::time_point start_ = Clock::now();
    Engine engine_;
    WsPlace place_;
    int64_t deviceBytes_ = 0; ///< Free at the start
    WsAttention attention_ = WsFlash;
    std::set<WsAttention> attentionsUsed_;
    std::map<Key, Reader> readers_;
    std::map<size_t, std::pair<Floats, int64_t>> buffers_; ///< With their lengths
    std::map<Key, ArrayPtr> kept_;
    int64_t roomToKeep_ = 0;
    Clock::duration computing_{};
    double tokens_ = 0;
    std::vector<std::string> warnings_;
};

} // namespace ws
