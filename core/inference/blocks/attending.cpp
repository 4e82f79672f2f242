#include "inference/blocks/attending.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace ws {
namespace {

Array countingFrom(Range positions) {
    std::vector<float> values(static_cast<size_t>(positions.count));
    std::iota(values.begin(), values.end(), static_cast<float>(positions.first));
    return Array::of(values);
}

/// Heads past a power of two take every other slope of the next power.
std::vector<float> alibiSlopes(int64_t heads) {
    const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
    std::vector<float> slopes;
    for (int64_t head = 0; head < heads; ++head) {
        const double step = head < power ? static_cast<double>(head + 1) : static_cast<double>(head - power) + 0.5;
        slopes.push_back(static_cast<float>(std::exp2(-8 * step / static_cast<double>(power))));
    }
    return slopes;
}

} // namespace

Array positionsOf(const Session& session, Range positions) {
    return session.place(countingFrom(positions));
}

Rotation::Rotation(const LayerSource& layer)
    : rope_(ropeOf(layer.architecture(), layer.number)), frequencies_(rope_.frequencies(1)),
      factor_(rope_.attentionFactor()),
      pairsNeighbors_(layer.holds("rotates_neighbors") ||
                      (layer.table.naming() != Naming::Transformers &&
                       isTrue(&layer.architecture().family().fact("/gguf/pairs_rows")))) {}

void Rotation::apply(const Batch& batch, Array& queries, Array& keys) const {
    const Array frequencies =
        Array::of(rope_.dependsOnLength() ? rope_.frequencies(batch.earlier + batch.length) : frequencies_);
    // The angles are rounded to float32, as in transformers and so in training.
    const Array angles =
        countingFrom({batch.earlier, batch.length}).call("outer", {frequencies}).beside(queries).unsqueeze(1);
    const Array cosines = angles.call("cos") * factor_;
    const Array sines = angles.call("sin") * factor_;
    queries = rotated(queries, cosines, sines);
    keys = keys ? rotated(keys, cosines, sines) : keys;
}

Array Rotation::rotated(const Array& heads, const Array& cosines, const Array& sines) const {
    const int64_t pairs = rope_.size / 2;
    const Array first =
        pairsNeighbors_ ? heads.call("slice.Tensor", {-1, 0, rope_.size, 2}) : heads.narrow(-1, 0, pairs);
    const Array second =
        pairsNeighbors_ ? heads.call("slice.Tensor", {-1, 1, rope_.size, 2}) : heads.narrow(-1, pairs, pairs);
    std::vector<Array> parts{(first * cosines).call("addcmul_", {second, sines, -1}),
                             (second * cosines).call("addcmul_", {first, sines})};
    if (heads.size(-1) > rope_.size) {
        parts.push_back(heads.narrow(-1, rope_.size, heads.size(-1) - rope_.size));
    }
    return concatenate(parts, -1);
}

Attending::Attending(const LayerSource& layer, double scale)
    : layer_(layer.number), window_(layer.architecture().windowOf(layer.number)),
      isChunked_(layer.holds("attends_in_chunks")), isCausal_(layer.holds("generates")), scale_(scale),
      cap_(layer.numberOr("score_cap", 0)), sinks_(layer.takeIfDescribed("attention.sinks")),
      slopes_(layer.holds("has_alibi") ? alibiSlopes(layer.size("heads")) : std::vector<float>()) {}

BlockMemory Attending::withEarlier(const Pass& pass, const Batch& batch, const Array& keys, const Array& values) const {
    if (pass.cache == nullptr) {
        return {keys, values};
    }
    const auto extend = [&](Array& cached, const Array& fresh) {
        // A head's tokens lie together, as attention reads them.
        cached =
            cached
                ? cached
                : fresh.call("new_empty", {Shape{batch.sequences, fresh.size(2), pass.cache->capacity, fresh.size(3)}})
                      .transpose(1, 2);
        cached.narrow(1, batch.earlier, batch.length).call("copy_", {fresh});
        return cached.narrow(1, 0, batch.earlier + batch.length);
    };
    BlockMemory& cached = pass.cache->layers[layer_];
    return {extend(cached.first, keys), extend(cached.second, values)};
}

int64_t Attending::firstSeenBy(int64_t position) const {
    return window_ == 0 ? 0 : isChunked_ ? position / window_ * window_ : std::max<int64_t>(position + 1 - window_, 0);
}

Array Attending::maskFor(const Session& session, Range queries, Range keys) const {
    Array mask;
    if (isCausal_ && queries.count > 1) {
        mask = Array::uninitialised({queries.count, keys.count}).call("fill_.Scalar", {-HUGE_VAL});
        for (int64_t query = 0; query < queries.count; ++query) {
            float* row = mask.data<float>() + query * keys.count;
            const int64_t position = queries.first + query;
            std::fill(row + (firstSeenBy(position) - keys.first), row + (position + 1 - keys.first), 0.F);
        }
        mask = session.place(mask);
    }
    if (slopes_.empty()) {
        return mask;
    }
    // Falcon was trained with these rounded to bfloat16.
    const Array slopes = session.place(Array::of(slopes_)).to(ArrayType::BFloat16).reshape({1, -1, 1, 1});
    const Array biases = (slopes * positionsOf(session, keys).to(ArrayType::BFloat16)).to(ArrayType::Float32) * scale_;
    return mask ? mask + biases : biases;
}

Array Attending::operator()(const Pass& pass, const Batch& batch, const Array& queries,
                            const BlockMemory& memory) const {
    const Range positions{batch.earlier, batch.length};
    // The fused kernels have none of these, and would copy shared keys for a single query.
    if (cap_ > 0 || sinks_ || !slopes_.empty() || memory.second.size(3) != queries.size(3) ||
        (isCausal_ && batch.earlier > 0)) {
        constexpr int64_t queriesAtOnce = 256;
        std::vector<Array> parts;
        for (int64_t first = 0; first < batch.length; first += queriesAtOnce) {
            const int64_t count = std::min(queriesAtOnce, batch.length - first);
            parts.push_back(byProducts(pass, {batch.earlier + first, count}, queries.narrow(1, first, count), memory));
        }
        if (batch.earlier == 0) {
            pass.session.noteOwnAttention();
        }
        return concatenate(parts, 1);
    }
    const Array mask = firstSeenBy(batch.length - 1) > 0 ? maskFor(pass.session, positions, positions) : Array();
    return pass.session
        .attend(queries.transpose(1, 2), memory.first.transpose(1, 2), memory.second.transpose(1, 2), mask,
                isCausal_ && !mask, scale_)
        .transpose(1, 2);
}

Array Attending::byProducts(const Pass& pass, Range positions, const Array& queries, const BlockMemory& memory) const {
    const int64_t first = firstSeenBy(positions.first);
    const Range seen{first, (isCausal_ ? positions.end() : memory.first.size(1)) - first};
    const auto byHeads = [&](const Array& cached) { return cached.narrow(1, seen.first, seen.count).transpose(1, 2); };
    // The heads that share keys are rows of one product.
    const auto grouped = [&](const Array& heads) {
        return heads.reshape({heads.size(0), memory.first.size(2), -1, heads.size(3)});
    };
    const Shape shape{queries.size(0), queries.size(2), positions.count, -1};
    Array scores = grouped(queries.transpose(1, 2) * scale_).matmul(byHeads(memory.first).transpose()).reshape(shape);
    scores = softCapped(scores, cap_);
    if (const Array mask = maskFor(pass.session, positions, seen)) {
        scores.call("add_.Tensor", {mask});
    }
    if (sinks_) {
        const Array sinks = pass.vectorOf(sinks_).reshape({1, -1, 1, 1}).call("expand", {shape});
        scores = concatenate({scores, sinks}, -1);
    }
    const Array weights = scores.call("softmax.int", {-1}).narrow(-1, 0, seen.count);
    return grouped(weights).matmul(byHeads(memory.second)).reshape(shape).transpose(1, 2);
}

} // namespace ws
