#include "inference/blocks/attending.h"

#include <cmath>

namespace ws {
namespace {

/// The last layer of the same type that has keys and values of its own. That is the layer itself if it shares none.
int64_t cacheOwnerOf(const Architecture& architecture, int64_t layer) {
    for (int64_t owner = layer; owner >= 0; --owner) {
        if (!architecture.holds("shares_cache", owner) &&
            architecture.value("layer_type", owner) == architecture.value("layer_type", layer)) {
            return owner;
        }
    }
    refuse("its layer {} shares the cache of an earlier layer of its type, and there is none", layer);
}

bool isCacheShared(const Architecture& architecture, int64_t layer) {
    for (int64_t later = architecture.size("layers") - 1; later > layer && architecture.holds("shares_cache", later);
         --later) {
        if (cacheOwnerOf(architecture, later) == layer) {
            return true;
        }
    }
    return false;
}

/// Queries grow with the logarithm of the position, which keeps attention sharp in a long text.
struct QueryGrowth {
    double rate = 0;
    double step = 1;
    int64_t offset = 0;

    QueryGrowth(const LayerSource& layer, const std::optional<Rotation>& rotation) {
        if (rotation && layer.holds("rope_grows_queries")) {
            rate = asNumber(setting(rotation->rope().stated, "llama_4_scaling_beta")).value_or(0);
            step = static_cast<double>(rotation->rope().originalContext);
        } else if (layer.holds("query_growth")) {
            rate = layer.numberOr("query_growth", 0);
            step = layer.numberOr("query_growth_step", 1);
            offset = 1;
        }
    }

    Array operator()(const Session& session, const Batch& batch, const Array& queries) const {
        if (rate == 0) {
            return queries;
        }
        const Array steps =
            positionsOf(session, {batch.earlier + offset, batch.length}).call("div.Scalar_mode", {step, "floor"});
        return queries * (steps.call("log1p") * rate + 1).reshape({-1, 1, 1});
    }
};

class AttentionBlock {
public:
    explicit AttentionBlock(const LayerSource& layer)
        : layer_(layer.number), heads_(layer.size("heads")), keyHeads_(layer.size("kv_heads")),
          headSize_(layer.size("head_size")), fused_(layer.takeIfDescribed("attention.query_key_value")),
          query_(layer.takeIfDescribed("attention.query")), key_(layer.takeIfDescribed("attention.key")),
          value_(layer.takeIfDescribed("attention.value")), output_(layer.take("attention.output")),
          queryNorm_(layer.normIfDescribed("attention.query_norm")),
          keyNorm_(layer.normIfDescribed("attention.key_norm")),
          valueNorm_(layer.holds("normalizes_values") ? std::optional(layer.plainNorm()) : std::nullopt),
          rotatedNorm_(layer.holds("normalizes_heads") ? std::optional(layer.plainNorm()) : std::nullopt),
          rotation_(layer.holds("rotates") ? std::optional(Rotation(layer)) : std::nullopt), growth_(layer, rotation_),
          attending_(layer, scoreScaleOf(layer.architecture(), layer.number)),
          cacheOwner_(cacheOwnerOf(layer.architecture(), layer.number)),
          isShared_(isCacheShared(layer.architecture(), layer.number)), isGated_(layer.holds("gates_attention")),
          // llama.cpp's converter puts all the queries first.
          isGrouped_(layer.holds("groups_fused_heads") && !layer.isGguf()) {
        if (heads_ % keyHeads_ != 0 || heads_ * headSize_ != output_.inputs()) {
            refuse("its sizes are missing or do not fit together");
        }
    }

    Array operator()(const Pass& pass, const Array& input) const {
        const Projections projected = fused_ ? splitFused(pass.project(fused_, input)) : projectApart(pass, input);
        const Array mixed = pass.forEachBatch([&](const Batch& batch) { return attend(pass, batch, projected); });
        return pass.projectOutput(output_, mixed);
    }

private:
    /// Tokens by heads by features. The keys and values are empty in a layer that shares a cache.
    struct Projections {
        Array queries;
        Array keys;
        Array values;
    };

    Projections projectApart(const Pass& pass, const Array& input) const {
        const auto heads = [&](const Module& module, int64_t count) {
            return module ? pass.project(module, input).reshape({input.size(0), count, -1}) : Array();
        };
        Projections projected{heads(query_, heads_), heads(key_, keyHeads_), heads(value_, keyHeads_)};
        projected.values = value_ ? projected.values : projected.keys;
        return projected;
    }

    Projections splitFused(const Array& fused) const {
        const int64_t tokens = fused.size(0);
        if (isGrouped_) {
            const int64_t group = heads_ / keyHeads_;
            const Array groups = fused.reshape({tokens, keyHeads_, group + 2, headSize_});
            return {groups.narrow(2, 0, group).reshape({tokens, heads_, headSize_}), groups.select(2, group),
                    groups.select(2, group + 1)};
        }
        const Array all = fused.reshape({tokens, -1, headSize_});
        return {all.narrow(1, 0, heads_), all.narrow(1, heads_, keyHeads_),
                all.narrow(1, heads_ + keyHeads_, keyHeads_)};
    }

    Array attend(const Pass& pass, const Batch& batch, const Projections& projected) const {
        Session& session = pass.session;
        const Array queriesAndGates = batch.of(projected.queries);
        Array queries = normalized(queryNorm_, session, queriesAndGates.narrow(-1, 0, headSize_));
        Array keys = projected.keys ? normalized(keyNorm_, session, batch.of(projected.keys)) : Array();
        if (rotation_) {
            rotation_->apply(batch, queries, keys);
        }
        const BlockMemory memory =
            keys ? attending_.withEarlier(pass, batch, normalized(rotatedNorm_, session, keys),
                                          normalized(valueNorm_, session, batch.of(projected.values)))
                 : pass.states.shared.at({cacheOwner_, batch.firstRow});
        if (isShared_) {
            static std::mutex mutex;
            const std::scoped_lock lock(mutex);
            pass.states.shared[{layer_, batch.firstRow}] = memory;
        }
        const Array mixed =
            attending_(pass, batch, growth_(session, batch, normalized(rotatedNorm_, session, queries)), memory);
        return isGated_ ? mixed * queriesAndGates.narrow(-1, headSize_, headSize_).call("sigmoid") : mixed;
    }

    int64_t layer_;
    int64_t heads_;
    int64_t keyHeads_;
    int64_t headSize_;
    Module fused_;
    Module query_;
    Module key_;
    Module value_;
    Module output_;
    std::optional<Norm> queryNorm_;
    std::optional<Norm> keyNorm_;
    std::optional<Norm> valueNorm_;
    std::optional<Norm> rotatedNorm_;
    std::optional<Rotation> rotation_;
    QueryGrowth growth_;
    Attending attending_;
    int64_t cacheOwner_;
    bool isShared_;
    bool isGated_;
    bool isGrouped_;
};

} // namespace

BlockFunction attentionBlock(const LayerSource& layer) {
    return AttentionBlock(layer);
}

} // namespace ws
