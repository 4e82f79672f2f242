#pragma once

#include "base/scratch.h"
#include "compute/backend.h"
#include "compute/cpu/tasks.h"
#include "model/packed/encoder.h"

namespace ws {

/// For `range` of an encodable tensor, whose values are in memory. It has no outputs yet.
WsTask taskFor(WsKernel kernel, int32_t variant, int64_t groupSize, const Tensor& input, Range range,
               const std::byte* values);

inline WsTask taskFor(WsKernel kernel, int32_t variant, int64_t groupSize, const Tensor& input) {
    return taskFor(kernel, variant, groupSize, input, {0, input.elements()}, nullptr);
}

/// Shows the codes and scales of a task, which must outlive the result.
Encoder::Encoded encodedBy(const WsTask& task, std::function<std::vector<float>(int64_t)> levels);

/// Runs an encoder's task, and holds its outputs in scratch memory.
class EncodedChunk {
public:
    EncodedChunk(const Backend& backend, const WsTask& task);

    const WsTask& task() const { return task_; }
    bool fits() const { return result_.fits; }
    Encoder::Encoded encoded(std::function<std::vector<float>(int64_t)> levels) const;

private:
    Scratch codes_;
    Scratch scales_;
    Scratch errorSums_;
    WsTask task_;
    TaskResult result_;
};

} // namespace ws
