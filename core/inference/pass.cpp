#include "inference/pass.h"

namespace ws {
namespace {

int64_t rowsAtOnce(const Session& session) {
    // Each product packs its weights anew, which more rows pay for.
    return session.isOnGpu() ? 8192 : 1024;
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

Array Pass::project(const Module& module, const Array& input) const {
    return observer != nullptr && observer->project ? observer->project(module, input, {})
                                                    : session.project(module, input);
}

Array Pass::projectOutput(const Module& module, const Array& input) const {
    return observer != nullptr && observer->project ? observer->project(module, input, residual)
                                                    : session.project(module, input);
}

Array Pass::convolve(const Convolution& convolution, const Array& input) const {
    return observer != nullptr && observer->convolve ? observer->convolve(convolution, input, residual)
                                                     : session.convolve(convolution, input);
}

Array Pass::forEachBatch(const std::function<Array(const Batch&)>& compute) const {
    const int64_t most = cache != nullptr ? INT64_MAX : rowsAtOnce(session);
    std::vector<Array> results;
    Batch batch{0, 0, 0, cache != nullptr ? cache->length : 0};
    for (auto next = states.lengths.begin(); next != states.lengths.end();) {
        batch.firstRow += batch.sequences * batch.length;
        batch.length = *next++;
        for (batch.sequences = 1;
             next != states.lengths.end() && *next == batch.length && (batch.sequences + 1) * batch.length <= most;
             ++next) {
            ++batch.sequences;
        }
        session.job().throwIfCancelled();
        results.push_back(compute(batch).reshape({batch.sequences * batch.length, -1}));
    }
    return concatenate(results);
}

Array Pass::forEachPart(const Array& rows, const std::function<Array(const Array&)>& compute) const {
    const int64_t count = rows.size(0);
    const int64_t most = observer != nullptr ? count : ceilDiv(count, ceilDiv(count, rowsAtOnce(session)));
    std::vector<Array> results;
    for (int64_t first = 0; first < count; first += most) {
        results.push_back(compute(rows.rows(first, std::min(most, count - first))));
    }
    return concatenate(results);
}

} // namespace ws
