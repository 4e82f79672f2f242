#pragma once

#include "model/model.h"

namespace ws {

enum class Dimension : uint8_t {
    Layers,
    DecoderLayers,
    Hidden,
    Heads,
    KeyValueHeads,
    HeadSize,
    Mlp,
    ExpertMlp,
    Experts,
    ActiveExperts,
    Vocabulary,
    Context,
    ImageSize,
    PatchSize,
    MelBins,
    Rank,
    Alpha,
};

/// The sizes that a model's config, GGUF keys or params.json state: under the usual keys, or else as its
/// description reads them.
std::map<Dimension, int64_t> statedDimensions(const Model& model);

/// Those that descriptions have an axis for, by its name.
std::vector<std::pair<std::string, Json>> statedAxes(const Model& model);

struct Fact {
    std::string label;
    std::string value;
};

/// The architecture and its main dimensions, for a person. Where nothing states them, the tensors' shapes are used.
std::vector<Fact> describeArchitecture(const Model& model);

} // namespace ws
