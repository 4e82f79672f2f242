#pragma once

// What the builders of each kind of encoder share.

#include "inference/blocks/blocks.h"
#include "inference/encoders/encoder_network.h"
#include "inference/encoders/named_modules.h"

namespace ws {

/// From a row for each token or example to a row for each example.
using HeadStep = std::function<Array(const Pass&, const Array&)>;

/// The steps after the layers.
struct Head {
    std::vector<HeadStep> steps{};
    int64_t width = 0; ///< Of the last one's output
};

struct EncoderSource {
    Job& job;
    Model& model;
    Architecture architecture;
    NamedModules named;
    bool classifies = false;
    EncoderNetwork network{};

    /// From the description's `encoder`. Null if it has none.
    const Json& fact(const std::string& key) const { return architecture.family().fact("/encoder/" + key); }
    /// Of the family's kind, without a weight.
    Norm layerNorm() const { return {{}, positiveNumber(architecture, "norm_epsilon"), true}; }

    /// Adds the linear layers that the description lists, each with any activation after it.
    void addLinearLayers(const Json& layers, Head& head);
    /// Adds the classifier, if the model is one, and makes the network's `finish` of the steps.
    void finishWith(Head head);
    /// Composes the layers, of the tensors that are left. `takeOutside` takes the rows that are in no layer.
    void composeFromRows(const std::function<void(const LayerSource&)>& takeOutside = nullptr);
};

/// Each example's first row.
Array firstRows(const Pass& pass, const Array& rows);

// One for each kind, in the file of its name.
void buildTextEncoder(EncoderSource& source);
void buildPatchEncoder(EncoderSource& source);
void buildResidualNetwork(EncoderSource& source);

/// In sentence_modules.cpp. The pooling and the modules after it, as sentence-transformers loads the model. It also
/// reads that library's settings for texts.
Head sentenceHead(EncoderSource& source);

} // namespace ws
