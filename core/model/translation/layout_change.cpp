#include "model/translation/layout_change.h"

#include "architecture/config_values.h"
#include "model/translation/tensor_views.h"

#include <cmath>
#include <numeric>

namespace ws {
namespace {

/// Meta and llama.cpp rotate neighbouring pairs among the last `rotated` rows of each head, and transformers the two
/// halves of those rows.
std::vector<int64_t> pairedOrder(int64_t heads, int64_t headSize, int64_t rotated) {
    if (rotated % 2 != 0) {
        refuse("its sizes are missing or do not fit together");
    }
    std::vector<int64_t> order(static_cast<size_t>(heads * headSize));
    std::iota(order.begin(), order.end(), 0);
    for (int64_t head = 0; head < heads; ++head) {
        const int64_t first = (head + 1) * headSize - rotated;
        for (int64_t row = 0; row < rotated; ++row) {
            order[static_cast<size_t>(first + row)] = first + row % 2 * (rotated / 2) + row / 2;
        }
    }
    return order;
}

/// transformers keeps each key and value after the queries that read them, and llama.cpp all the queries first.
std::vector<int64_t> ungroupedOrder(int64_t heads, int64_t groups, int64_t headSize) {
    const int64_t queries = heads / groups;
    std::vector<int64_t> order;
    for (const Range kind : {Range{0, queries}, Range{queries, 1}, Range{queries + 1, 1}}) {
        for (int64_t group = 0; group < groups; ++group) {
            for (int64_t row = kind.first * headSize; row < kind.end() * headSize; ++row) {
                order.push_back(group * (queries + 2) * headSize + row);
            }
        }
    }
    return order;
}

/// transformers keeps the value heads of each key head together. In llama.cpp they go round the key heads.
std::vector<int64_t> tiledOrder(const Architecture& architecture, const std::string& use) {
    const int64_t heads = architecture.size("state_heads");
    const int64_t keyHeads = architecture.size("state_key_heads");
    const bool followsKeys = isOneOf(use, {"recurrent.input", "recurrent.convolution"});
    const int64_t size =
        followsKeys || isOneOf(use, {"recurrent.gate", "recurrent.output"}) ? architecture.size("state_value_size") : 1;
    const int64_t first = followsKeys ? 2 * keyHeads * architecture.size("state_key_size") : 0;
    std::vector<int64_t> order(static_cast<size_t>(first + heads * size));
    std::iota(order.begin(), order.end(), 0);
    for (int64_t row = 0; row < heads * size; ++row) {
        const int64_t head = row / size;
        order[static_cast<size_t>(first + row)] =
            first + (head % keyHeads * (heads / keyHeads) + head / keyHeads) * size + row % size;
    }
    return order;
}

std::vector<int64_t> attentionOrder(const Architecture& architecture, const TensorPlace& place) {
    const auto size = [&](const char* axis) { return architecture.size(axis, place.layer); };
    const bool isQuery = place.use == "attention.query";
    if (isTrue(&architecture.family().fact("/gguf/pairs_rows")) && (isQuery || place.use == "attention.key")) {
        return pairedOrder(size(isQuery ? "heads" : "kv_heads"), size("head_size"), size("head_size"));
    }
    if (architecture.holds("kv_latent && !rotates_neighbors") && (isQuery || place.use == "attention.kv_latent")) {
        return isQuery ? pairedOrder(size("heads"), size("head_size"), size("rotated_size"))
                       : pairedOrder(1, size("kv_latent + rotated_size"), size("rotated_size"));
    }
    if (architecture.holds("groups_fused_heads") && place.use == "attention.query_key_value") {
        return ungroupedOrder(size("heads"), size("kv_heads"), size("head_size"));
    }
    return {};
}

} // namespace

LayoutChange::LayoutChange(const Architecture& architecture, const TensorPlace& place, const TensorRow& row,
                           double queryFactor) {
    const Part& part = row.part;
    if (part.block == Block::Attention) {
        order_ = attentionOrder(architecture, place);
        findScaling(architecture, place, queryFactor);
    } else if (part.block == Block::Recurrent && part.slot != Slot::Norm &&
               architecture.holds("recurrence == 'delta_rule'")) {
        order_ = tiledOrder(architecture, place.use);
        ordersColumns_ = place.use == "recurrent.output";
    }
    if (place.use == "recurrent.decay") {
        values_ = Values::NegativeExponential;
    } else if (part.slot == Slot::Norm && part.block != Block::Recurrent && architecture.holds("norm_adds_one")) {
        values_ = Values::PlusOne;
    }
}

void LayoutChange::findScaling(const Architecture& architecture, const TensorPlace& place, double queryFactor) {
    if (isOneOf(place.use, {"attention.query_latent", "attention.kv_latent"})) {
        // llama.cpp has one epsilon for all norms. A norm of larger inputs acts as if its epsilon were smaller.
        const auto epsilon = [&](const char* name) { return static_cast<float>(positiveNumber(architecture, name)); };
        factor_ = std::sqrt(static_cast<double>(epsilon("norm_epsilon") / epsilon("latent_norm_epsilon")));
        scaledRows_ = place.use == "attention.kv_latent" ? architecture.size("kv_latent") : 0;
    } else if (place.use == "attention.query_key_value") {
        factor_ = queryFactor;
        scaledRows_ = architecture.size("heads * head_size", place.layer);
    } else if (const bool hasNorm = architecture.family().fact("/uses").contains("attention.query_norm");
               place.use == (hasNorm ? "attention.query_norm" : "attention.query")) {
        factor_ = queryFactor;
    }
}

TensorPtr LayoutChange::reorder(TensorPtr tensor, const std::vector<int64_t>& order) const {
    const int64_t unit = ordersColumns_ ? 1 : tensor->elements() / tensor->shape().front();
    return reordered(std::move(tensor), order, unit);
}

TensorPtr LayoutChange::change(TensorPtr tensor, bool isInverse) const {
    if (values_ == Values::Same && factor_ == 1) {
        return tensor;
    }
    const int64_t scaled = scaledRows_ > 0 ? tensor->elements() / tensor->shape().front() * scaledRows_ : INT64_MAX;
    const auto changeAll = [kind = values_, factor = factor_, scaled, isInverse](Range range, float* values) {
        const double offset = kind == Values::PlusOne ? 1 : 0;
        for (int64_t index = 0; index < range.count; ++index) {
            const auto value = static_cast<double>(values[index]);
            const double own = range.first + index < scaled ? factor : 1;
            if (kind == Values::NegativeExponential) {
                values[index] = static_cast<float>(isInverse ? std::log(-value) : -std::exp(value));
            } else {
                values[index] = static_cast<float>(isInverse ? value / own - offset : (value + offset) * own);
            }
        }
    };
    return changedValues(std::move(tensor), makeKey("layout", values_, factor_, scaled, isInverse), changeAll);
}

TensorPtr LayoutChange::fromTransformers(TensorPtr tensor) const {
    return change(reorder(std::move(tensor), order_), false);
}

TensorPtr LayoutChange::toTransformers(TensorPtr tensor) const {
    std::vector<int64_t> inverse(order_.size());
    for (size_t index = 0; index < order_.size(); ++index) {
        inverse[static_cast<size_t>(order_[index])] = static_cast<int64_t>(index);
    }
    return reorder(change(std::move(tensor), true), inverse);
}

} // namespace ws
