#include "inference/pass.h"

namespace ws {
namespace {

constexpr int64_t gpuBatchRows = 16'384;

/// Each part's rows of the result are copied while they are in the cache.
Array joinParts(Session& session, const std::vector<Range>& parts, const std::function<Array(size_t)>& compute) {
    if (parts.size() == 1) {
        return compute(0);
    }
    Array all;
    std::once_flag made;
    session.forEach(std::ssize(parts), [&](int64_t index) {
        const Array result = compute(static_cast<size_t>(index));
        std::call_once(made, [&] { all = result.call("new_empty", {Shape{parts.back().end(), result.size(1)}}); });
        all.rows(parts[static_cast<size_t>(index)].first, result.size(0)).call("copy_", {result});
    });
    return all;
}

} // namespace

States joined(const std::vector<States>& parts) {
    States all;
    std::vector<Array> values;
    for (const States& part : parts) {
        values.push_back(part.values);
        all.lengths.insert(all.lengths.end(), part.lengths.begin(), part.lengths.end());
        all.tokens.insert(all.tokens.end(), part.tokens.begin(), part.tokens.end());
    }
    all.values = concatenate(values);
    all.embeddings = parts.front().embeddings ? all.values : Array();
    return all;
}

Array Batch::of(const Array& rows) const {
    Shape shape = rows.shape();
    shape.front() = length;
    shape.insert(shape.begin(), sequences);
    return rows.rows(firstRow, sequences * length).reshape(shape);
}

void Pass::show(const Module& module, const Array& input) const {
    if (module && observer != nullptr && observer->seeInput) {
        observer->seeInput(module, input);
    }
}

Array Pass::project(const Module& module, const Array& input) const {
    show(module, input);
    return observer != nullptr && observer->project ? observer->project(module, input, {})
                                                    : session.project(module, input);
}

Array Pass::projectOutput(const Module& module, const Array& input) const {
    show(module, input);
    return observer != nullptr && observer->project ? observer->project(module, input, residual)
                                                    : session.project(module, input);
}

Array Pass::convolve(const Convolution& convolution, const Array& input) const {
    return observer != nullptr && observer->convolve ? observer->convolve(convolution, input, residual)
                                                     : session.convolve(convolution, input);
}

Array Pass::forEachBatch(const std::function<Array(const Batch&)>& compute) const {
    const int64_t most = cache != nullptr ? INT64_MAX : session.takesLargeBatches() ? gpuBatchRows : 512;
    std::vector<Batch> batches;
    std::vector<Range> parts;
    for (const int64_t length : states.lengths) {
        if (batches.empty() || batches.back().length != length || parts.back().count + length > most) {
            parts.push_back({parts.empty() ? 0 : parts.back().end(), 0});
            batches.push_back({parts.back().first, 0, length, cache != nullptr ? cache->length : 0});
        }
        ++batches.back().sequences;
        parts.back().count += length;
    }
    return joinParts(session, parts,
                     [&](size_t index) { return compute(batches[index]).reshape({parts[index].count, -1}); });
}

int64_t rowsInPart(const Session& session, int64_t rows) {
    constexpr int64_t threadRows = 192;
    if (session.spreads(ceilDiv(rows, threadRows)) || session.isSpreading()) {
        return threadRows;
    }
    return ceilDiv(rows, ceilDiv(rows, session.takesLargeBatches() ? gpuBatchRows : 1024));
}

Array forEachPart(Session& session, const Array& rows, const std::function<Array(const Array&)>& compute) {
    std::vector<Range> parts;
    for (int64_t first = 0, most = rowsInPart(session, rows.size(0)); first < rows.size(0); first += most) {
        parts.push_back({first, std::min(most, rows.size(0) - first)});
    }
    return joinParts(session, parts,
                     [&](size_t index) { return compute(rows.rows(parts[index].first, parts[index].count)); });
}

} // namespace ws
