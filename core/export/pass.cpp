#include "export/pass.h"

#include "base/scratch.h"
#include "compute/backend.h"
#include "compute/task.h"
#include "model/packed/encoder.h"

#include <numeric>

namespace ws {
namespace {

/// A tensor that is read once, in chunks.
struct Stream {
    size_t slot; // Of its weight, among the chosen.
    int64_t elements;
    std::function<Change(Range)> process;
    int64_t chunkLength = chunkElements;

    int64_t chunks() const { return ceilDiv(elements, chunkLength); }
    Range rangeOf(int64_t chunk) const {
        return {chunk * chunkLength, std::min(chunkLength, elements - chunk * chunkLength)};
    }
};

/// A chunk of a tensor, read into scratch memory.
class Chunk {
public:
    Chunk(const Reader& reader, DType dtype, Range range)
        : memory_(range.count * bytesOf(dtype)), values_{dtype, memory_.data()} {
        reader.values(range, memory_.data());
    }

    const Values& values() const { return values_; }

private:
    Scratch memory_;
    Values values_;
};

Encoder::Sink sinkFor(const EntrySink& sink, size_t weight, size_t firstEntry) {
    if (!sink) {
        return nullptr;
    }
    return [&sink, weight, firstEntry](size_t part, int64_t offset, const void* data, int64_t bytes) {
        sink(weight, firstEntry + part, offset, data, bytes);
    };
}

void writeChunk(const Encoder::Sink& sink, const Values& values, Range range) {
    if (sink) {
        sink(0, range.first * bytesOf(values.dtype), values.data, range.count * bytesOf(values.dtype));
    }
}

/// Reads the weight's values, or what its encoder takes, and measures them against the reference.
std::function<Change(Range)> valueStream(Job& job, const Weight& weight, const Encoder::Sink& sink) {
    const Encoder* encoder = weight.packing ? weight.packing->encoder.get() : nullptr;
    const Tensor& input = encoder != nullptr ? *encoder->input() : *weight.values;
    const bool inputIsReference = input.key() == weight.reference->key();
    return [=, dtype = input.dtype(), reader = input.prepare(job),
            encode = encoder != nullptr ? encoder->prepare(job) : nullptr, referenceType = weight.reference->dtype(),
            referenceReader = inputIsReference ? Reader() : weight.reference->prepare(job)](Range range) {
        const Chunk chunk(reader, dtype, range);
        std::optional<Chunk> reference;
        if (!inputIsReference) {
            reference.emplace(referenceReader, referenceType, range);
        }
        if (!encode) {
            writeChunk(sink, chunk.values(), range);
            return measureChange(reference ? &reference->values() : nullptr, chunk.values(), range.count);
        }
        Change change;
        encode(range, chunk.values().data, sink, [&](const Encoder::Encoded& encoded) {
            change = measureChange(reference ? reference->values() : chunk.values(), chunk.values(), encoded.decode,
                                   encoded.errorSums, range.count);
        });
        return change;
    };
}

int64_t chunkLengthOf(const Encoder& encoder) {
    // Errors are summed in pieces, which must be the same on every device.
    const int64_t step = std::lcm(encoder.unit(), errorPieceElements);
    if (step > 2 * chunkElements) {
        return std::max<int64_t>(chunkElements / encoder.unit(), 1) * encoder.unit();
    }
    const std::optional<Encoder::Work> work = encoder.work();
    const int64_t most = work && work->backend->usesGpuFor(work->task) ? gpuTaskElements : chunkElements;
    return std::max<int64_t>(most / step, 1) * step;
}

void announceWork(const Model& model, const std::vector<size_t>& chosen) {
    std::map<BackendPtr, std::vector<WsTask>> tensors;
    for (const size_t index : chosen) {
        const auto& packing = model.weights[index].packing;
        if (const auto work = packing && packing->encoder ? packing->encoder->work() : std::nullopt) {
            tensors[work->backend].push_back(work->task);
        }
    }
    for (const auto& [backend, own] : tensors) {
        backend->expect(own);
    }
}

void addStreams(Job& job, const Model& model, size_t index, size_t slot, const EntrySink& sink,
                std::vector<Stream>& streams) {
    const Weight& weight = model.weights[index];
    // A weight that was packed in the source is decoded only to be measured: its parts are copied.
    const bool writesValues = !weight.packing || weight.packing->encoder;
    if (writesValues || weight.values->whyUnreadable().empty()) {
        streams.push_back({slot, weight.values->elements(),
                           valueStream(job, weight, writesValues ? sinkFor(sink, index, 0) : nullptr)});
    }
    if (weight.packing && weight.packing->encoder) {
        streams.back().chunkLength = chunkLengthOf(*weight.packing->encoder);
    }
    if (!weight.packing || !sink) {
        return;
    }
    size_t entry = weight.packing->encoder ? weight.packing->encoder->parts().size() : 0;
    for (const StoredTensor& part : weight.packing->parts) {
        const auto copy = [reader = part.values->prepare(job), dtype = part.values->dtype(),
                           out = sinkFor(sink, index, entry++)](Range range) {
            writeChunk(out, Chunk(reader, dtype, range).values(), range);
            return Change();
        };
        streams.push_back({slot, part.values->elements(), copy});
    }
}

} // namespace

std::vector<Change> computeWeights(Job& job, const Model& model, const std::vector<size_t>& chosen,
                                   const EntrySink& sink) {
    announceWork(model, chosen);
    std::vector<Stream> streams;
    for (size_t slot = 0; slot < chosen.size(); ++slot) {
        // Preparing a weight may report a stage of its own.
        job.beginStage("Preparing", std::ssize(chosen));
        job.advance(static_cast<int64_t>(slot));
        addStreams(job, model, chosen[slot], slot, sink, streams);
    }
    std::vector<int64_t> firstChunks{0};
    for (const Stream& stream : streams) {
        firstChunks.push_back(checkedAdd(firstChunks.back(), stream.chunks()));
    }
    const auto streamOf = [&](int64_t chunk) {
        return static_cast<size_t>(std::ranges::upper_bound(firstChunks, chunk) - firstChunks.begin()) - 1;
    };

    // Chunks run in windows and are added up in order: memory is bounded, and sums do not depend on threads.
    constexpr int64_t window = 4096;
    const int64_t chunks = firstChunks.back();
    std::vector<Change> changes(chosen.size());
    std::vector<Change> results(window);
    job.beginStage(sink ? "Writing" : "Measuring", chunks);
    for (int64_t first = 0; first < chunks; first += window) {
        const int64_t count = std::min(window, chunks - first);
        job.forEach(count, [&](int64_t offset) {
            const size_t stream = streamOf(first + offset);
            results[static_cast<size_t>(offset)] =
                streams[stream].process(streams[stream].rangeOf(first + offset - firstChunks[stream]));
            job.advance(1);
        });
        for (int64_t offset = 0; offset < count; ++offset) {
            changes[streams[streamOf(first + offset)].slot] += results[static_cast<size_t>(offset)];
        }
    }
    return changes;
}

} // namespace ws
