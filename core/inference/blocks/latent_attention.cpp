// DeepSeek's attention: all heads' keys and values come from one small vector, beside one rotated key.

#include "inference/blocks/attending.h"

#include <cmath>

namespace ws {
namespace {

std::optional<Norm> latentNorm(const LayerSource& layer, const std::string& use) {
    std::optional<Norm> norm = layer.normIfDescribed(use);
    // In a GGUF the latents are scaled to suit the one epsilon that llama.cpp has.
    if (norm && !layer.isGguf()) {
        norm->epsilon = layer.numberOr("latent_norm_epsilon", norm->epsilon);
    }
    return norm;
}

class LatentAttention {
public:
    explicit LatentAttention(const LayerSource& layer)
        : heads_(layer.size("heads")), plainSize_(layer.size("plain_size")), rotatedSize_(layer.size("rotated_size")),
          queryLatent_(layer.takeIfDescribed("attention.query_latent")), query_(layer.take("attention.query")),
          latent_(layer.take("attention.kv_latent")), output_(layer.take("attention.output")),
          queryNorm_(latentNorm(layer, "attention.query_latent_norm")),
          latentNorm_(latentNorm(layer, "attention.kv_latent_norm")), rotation_(layer),
          attending_(layer,
                     rotation_.rope().latentScoreFactor() / std::sqrt(static_cast<double>(layer.size("head_size")))) {
        if (layer.table.has("attention.key_up", layer.number)) {
            keyUp_ = layer.take("attention.key_up");
            valueUp_ = layer.take("attention.value_up");
        } else {
            keyValue_ = layer.take("attention.key_value");
        }
    }

    Array operator()(const Pass& pass, const Array& input) const {
        const int64_t tokens = input.size(0);
        const Array latents = pass.project(latent_, input);
        const Array querySource =
            queryLatent_ ? normalized(queryNorm_, pass.session, pass.project(queryLatent_, input)) : input;
        const Array queries = pass.project(query_, querySource).reshape({tokens, heads_, -1});
        const int64_t latentSize = latents.size(1) - rotatedSize_;
        const Array expanded = expand(pass, normalized(latentNorm_, pass.session, latents.narrow(1, 0, latentSize)));
        const Array mixed = pass.forEachBatch([&](const Batch& batch) {
            Array rotatedQueries = batch.of(queries).narrow(-1, plainSize_, rotatedSize_);
            Array rotatedKey = batch.of(latents).narrow(-1, latentSize, rotatedSize_).unsqueeze(2);
            rotation_.apply(batch, rotatedQueries, rotatedKey);
            const Array own = batch.of(expanded);
            const Array keys =
                concatenate({own.narrow(-1, 0, plainSize_), rotatedKey.call("expand", {rotatedQueries.shape()})}, -1);
            const Array values = own.narrow(-1, plainSize_, own.size(-1) - plainSize_);
            return attending_(pass, batch,
                              concatenate({batch.of(queries).narrow(-1, 0, plainSize_), rotatedQueries}, -1),
                              attending_.withEarlier(pass, batch, keys, values));
        });
        return pass.projectOutput(output_, mixed);
    }

private:
    /// Tokens by heads by each head's key and then its value.
    Array expand(const Pass& pass, const Array& latents) const {
        const Shape shape{latents.size(0), heads_, -1};
        if (keyValue_) {
            return pass.project(keyValue_, latents).reshape(shape);
        }
        // A GGUF has a matrix for each head, and the keys' are transposed.
        const Array matrix =
            concatenate({pass.session.load(keyUp_.weight).transpose(), pass.session.load(valueUp_.weight)}, 1);
        return latents.call("linear", {matrix.reshape({-1, latents.size(1)})}).reshape(shape);
    }

    int64_t heads_;
    int64_t plainSize_;
    int64_t rotatedSize_;
    Module queryLatent_;
    Module query_;
    Module latent_;
    Module output_;
    Module keyValue_;
    Module keyUp_;
    Module valueUp_;
    std::optional<Norm> queryNorm_;
    std::optional<Norm> latentNorm_;
    Rotation rotation_;
    Attending attending_;
};

} // namespace

BlockFunction latentAttentionBlock(const LayerSource& layer) {
    return LatentAttention(layer);
}

} // namespace ws
