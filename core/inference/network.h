#pragma once

// A model as the engine runs it, whatever its format: which tensor does what, and the settings.

#include "inference/engine/network_api.h"
#include "model/translation/decoder.h"
#include "tokenizer/tokenizer.h"

#include <array>

namespace ws {

struct NetworkPart {
    TensorPtr weight{}; ///< Null if the model has no such part
    TensorPtr bias{};
    bool isTransposed = false;
    std::vector<size_t> positions{}; ///< Of the weight and then the bias, in the model
};

struct NetworkLayer {
    std::array<NetworkPart, WsSlotCount> parts{};
    int64_t window = 0;
    bool rotates = false;
    double attentionScale = 1;
};

struct Network {
    fs::path path;
    Decoder sizes{};
    WsNorm norm{};
    WsActivation activation = WsSilu;
    /// How far each pair of a head turns from one position to the next. Empty where positions are learned.
    std::vector<float> frequencies{};
    double rotationScale = 1;
    bool rotatesNeighbours = false;
    bool runsBeyondContext = false;
    bool runtimeRoundsActivations = false; ///< To 8 bits, which the engine does not

    NetworkPart embedding{};
    NetworkPart positions{};
    std::vector<NetworkLayer> layers{};
    NetworkPart finalNorm{};
    NetworkPart head{};

    std::vector<TokenId> endTokens{};
    Key key{}; ///< Equal keys compute the same

    std::vector<const NetworkPart*> parts() const;
};

/// Fails, naming the cause, unless the engine computes just what transformers would.
Network networkOf(Job& job, const Model& model);

/// In network_settings.cpp. Fills in all that the config settles, and makes the layers.
void readNetworkSettings(const Model& model, const Json& config, Network& network);

} // namespace ws
