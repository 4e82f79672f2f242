#include "model/packed/encoded_chunk.h"

namespace ws {

WsTask taskFor(WsKernel kernel, int32_t variant, int64_t groupSize, const Tensor& input, Range range,
               const std::byte* values) {
    WsTask task{};
    task.kernel = kernel;
    task.variant = variant;
    task.groupSize = groupSize;
    task.type = valueTypeOf(input.dtype());
    task.count = range.count;
    task.values = values;
    return task;
}

EncodedChunk::EncodedChunk(const Backend& backend, const WsTask& task)
    : codes_(codeBytesOf(task)), scales_(scaleCountOf(task) * int64_t{sizeof(float)}),
      errorSums_(errorPieceCount(task) * int64_t{sizeof(WsErrorSums)}), task_(task) {
    task_.codes = codes_.data<uint8_t>();
    task_.scales = scales_.data<float>();
    task_.errorSums = errorSums_.data<WsErrorSums>();
    result_ = backend.run(task_);
}

Encoder::Encoded EncodedChunk::encoded(std::function<std::vector<float>(int64_t)> levels) const {
    return {[this](Range piece, float* out) { cpu::decodeTask(task_, piece, out); }, std::move(levels),
            result_.hasErrorSums ? task_.errorSums : nullptr};
}

} // namespace ws
