#pragma once

// A language model as the engine runs it, whatever its family and format.

#include "inference/layer.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

namespace ws {

constexpr const char* calibrationMethodKey = "weightscope.calibration.method";

struct Network {
    fs::path path;
    int64_t hidden = 0;
    int64_t vocabulary = 0;
    int64_t context = 0;            ///< The longest that it was made for
    bool runsBeyondContext = false; ///< It has no table of positions
    /// Past this length the earlier tokens are rotated otherwise, so a cache of them is of no use. 0 if there is none.
    int64_t rotationChangesAfter = 0;
    bool runtimeRoundsActivations = false; ///< To 8 bits, which the engine does not

    std::vector<Module> inputModules{};
    /// Gives states that have their tokens and lengths their first values.
    std::function<void(Pass&)> embed{};
    std::vector<NetworkLayer> layers{};
    std::vector<Module> outputModules{};
    /// The final norm, after which the states are ready for the head.
    std::function<void(Pass&)> finish{};
    Module head{};
    double logitScale = 1;
    double logitCap = 0;

    /// Its weights may come from a calibration, whose last digits differ between devices though its keys do not.
    bool isCalibrated = false;
    std::vector<TokenId> endTokens{};
    Key key{}; ///< Equal keys compute the same

    int64_t depth() const { return std::ssize(layers); }
    /// Roughly, in floating-point operations, with the head.
    double operationsPerToken() const;
};

/// Fails, naming the cause, unless the engine computes just what transformers would.
Network networkOf(Job& job, const Model& model);

// Shared with the other kinds of network. They refuse what cannot be run.
void requireWhole(const Model& model);
/// The config that opening an export of the model would give.
Json configToRun(Job& job, const Model& model, Naming naming);
void readQuantization(const Json& config, Network& network);

} // namespace ws
