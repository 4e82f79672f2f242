#pragma once

// A model that gives one answer for a whole text or picture, as the engine runs it.

#include "inference/inputs/examples.h"
#include "inference/inputs/preprocessor.h"
#include "inference/network.h"

#include <set>

namespace ws {

/// A convolution and the batch norm after it.
struct NormedConvolution {
    Convolution convolution;
    Module norm;
    TensorPtr means;
    TensorPtr variances;
};

struct ResidualBlock {
    std::vector<NormedConvolution> path{}; ///< With a ReLU between each two
    std::optional<NormedConvolution> shortcut{};
    int64_t shortcutPooling = 1; ///< The side of the squares that are averaged before it
};

/// What is done to a text besides tokenizing it.
struct TextPreparation {
    std::string prompt{};
    bool lowers = false;
    std::set<std::string> specialTokens{}; ///< These are not lowered
    int64_t longest = 0;                   ///< In tokens. A longer text is cut.
    bool cutsStart = false;

    /// What the tokenizer gets.
    std::string operator()(std::string_view text) const;
};

/// For pictures, `embed` takes states whose values are the prepared pixels. A convolutional network's values stay
/// pictures by channels by height by width. `finish` leaves a row for each example: its logits or its embedding.
struct EncoderNetwork : Network {
    ExampleKind kind = ExampleKind::Texts;
    std::vector<std::string> classes{}; ///< Empty for an embedding model
    TextPreparation text{};
    Preprocessor preprocessor{};
    int64_t rowsPerPicture = 1;          ///< In the layers' states
    std::vector<ResidualBlock> blocks{}; ///< Of a convolutional network, one for each layer
    std::string assumption{};            ///< What its files leave unsaid, for a warning

    /// Roughly how many tokens' work these are.
    double tokensIn(const Examples& examples) const;
};

/// What the model's family is run on. Empty for a language model, and for a family that is not run.
std::optional<ExampleKind> exampleKindOf(const Model& model);

/// Fails, naming the cause, unless the engine computes just what the model's own library would.
EncoderNetwork encoderOf(Job& job, const Model& model);

} // namespace ws
