#pragma once

// Runs a task outside any job, to compare or to time back ends.

#include "compute/backend.h"

#include <span>

namespace ws {

/// A kind of task, with its usual settings.
struct Codec {
    std::string name; ///< "nf4", "q4_k" or "histogram"
    WsKernel kernel;
    int32_t variant;
    int64_t groupSize;
    int64_t unit; ///< A task's count is a multiple of this
};

std::span<const Codec> codecs();
const Codec& codecOf(const WsTask& task);

/// Values in one of the types that tasks take.
class TrialValues {
public:
    TrialValues(std::span<const float> values, WsValueType type);

    /// Over the whole units within the first `count` values. It has no outputs yet.
    WsTask taskFor(const Codec& codec, int64_t count) const;

private:
    WsValueType type_;
    std::vector<float> floats_;
    std::vector<uint16_t> halves_;
};

/// Bell-shaped, of about the size of weights, and the same on every machine.
std::vector<float> ordinaryValues(int64_t count);

/// A task with outputs of its own.
class Trial {
public:
    explicit Trial(const WsTask& task);
    Trial(const Trial&) = delete;
    Trial& operator=(const Trial&) = delete;

    /// Measures the error too, on the CPU if the back end leaves that.
    void runOn(const Backend& backend);

    /// Which output of another run of the task differs from this one's, or empty.
    std::string_view differenceFrom(const WsTask& other, TaskResult result) const;
    std::string_view differenceFrom(const Trial& other) const {
        return differenceFrom(other.task_, {other.fits_, true});
    }

private:
    WsTask task_;
    std::vector<uint32_t> codes_; ///< 32-bit words, since a histogram's counts need that alignment
    std::vector<float> scales_;
    std::vector<WsErrorSums> errorSums_;
    bool fits_ = false;
};

} // namespace ws
