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

Encoder::Encoded encodedBy(const WsTask& task, std::function<std::vector<float>(int64_t)> levels) {
    return {[&task](Range piece, float* out) { cpu::decodeTask(task, piece, out); }, std::move(levels), nullptr};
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
    Encoder::Encoded view = encodedBy(task_, std::move(levels));
    view.errorSums = result_.hasErrorSums ? task_.errorSums : nullptr;
    return view;
}

} // namespace ws
