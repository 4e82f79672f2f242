#pragma once

// The part of the LibTorch module's interface that runs a decoder. The caller decides what is in memory when: the
// module sees one layer, or one block of the head, at a time. Everything is float32.

#include <cstdint>

extern "C" {

// NOLINTBEGIN(performance-enum-size): the widths are part of the interface.
enum WsSlot : int32_t {
    WsAttentionNorm,
    WsQuery, ///< With the keys and values after it, if those have no weights of their own
    WsKey,
    WsValue,
    WsQueryNorm,
    WsKeyNorm,
    WsOutput,
    WsMlpNorm,
    WsGate,
    WsUp,
    WsDown,
    WsSlotCount,
};
enum WsActivation : int32_t { WsSilu, WsGelu, WsGeluTanh, WsRelu };
enum WsAttention : int32_t { WsMath, WsFlash, WsEfficient, WsCudnn }; ///< Numbered as LibTorch does
// NOLINTEND(performance-enum-size)

constexpr int32_t wsCpu = -1;

struct WsPlace {
    int32_t device; ///< `wsCpu`, or a GPU's index
    int32_t threads;
};

/// A matrix on a device.
struct WsArray;

struct WsWeights {
    const WsArray* weight; ///< Outputs by inputs, or one row for a norm. Null if the layer has none in this slot.
    const WsArray* bias;   ///< One row, or null
    bool isTransposed;
};

struct WsNorm {
    double epsilon;
    bool centres; ///< LayerNorm, not RMSNorm
};

struct WsLayer {
    WsWeights slots[WsSlotCount];
    int64_t heads;
    int64_t keyValueHeads;
    int64_t headSize;
    WsNorm norm;
    WsActivation activation;
    WsAttention attention;
    double attentionScale;
    int64_t window; ///< How many tokens one sees, itself included. 0 for all.
    /// A row for each position: half a head of cosines, and then the sines. Null if the layer does not rotate.
    const WsArray* rotations;
    bool rotatesNeighbours; ///< As Meta and llama.cpp do. transformers pairs a head's two halves.
};

/// Sequences of one length.
struct WsBatch {
    float* states; ///< On the host, a row for each token. They are replaced by the output.
    int64_t sequences;
    int64_t length;
    int64_t width;
    /// For one sequence that goes on: a row of keys and values for each position. Otherwise null.
    WsArray* memory;
    int64_t cachedTokens;
    /// For each slot, null or where to add the squares of each input feature.
    double* inputSquares[WsSlotCount];
};

/// One model's logits for one token, so far.
struct WsLogitSums {
    double peak;  ///< Starts at minus infinity
    double total; ///< Of exp(logit - peak)
    double target;
    int64_t best;
};

struct WsTokenSums {
    int64_t target; ///< The token that follows
    WsLogitSums sides[2];
    double cross; ///< Like the first side's total, with each term times the first logit less the second
};

/// Some tokens against some rows of one head, or of two.
struct WsLogitBlock {
    const float* states[2];
    const WsArray* heads[2]; ///< Either may be null. `cross` is added to only with both.
    int64_t tokens;
    int64_t firstId;
    WsTokenSums* sums;
};

/// Functions return null, or a message that lives until the thread's next call.
struct WsNetworkApi {
    /// Computes a little on a GPU, once LibTorch's CUDA library is loaded.
    const char* (*tryDevice)(WsPlace place);
    const char* (*peakDeviceBytes)(WsPlace place, int64_t* out);
    /// Gives the driver back what LibTorch keeps for later.
    const char* (*returnMemory)(WsPlace place);
    /// On the CPU it refers to `values`, and on a GPU it is a copy. Without `values` it is uninitialised.
    const char* (*makeArray)(WsPlace place, float* values, int64_t rows, int64_t columns, WsArray** out);
    void (*releaseArray)(WsArray* array);
    /// Where the layer's attention back end cannot take the batch, `used` says that math did.
    const char* (*runLayer)(WsPlace place, const WsLayer* layer, const WsBatch* batch, WsAttention* used);
    const char* (*normalize)(WsPlace place, WsNorm norm, const WsWeights* weights, const WsBatch* batch);
    const char* (*addLogits)(WsPlace place, const WsLogitBlock* block);
};
}
