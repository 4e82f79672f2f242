#pragma once

// Runs a text through a model, or through two side by side. Call these from a job's own thread.

#include "inference/settings.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

namespace ws {

/// Why the engine cannot run this model, as a whole message. Empty if it can. It reads no values and loads nothing.
std::string whyNotRunnable(Job& job, const Model& model);

/// How well a token was predicted from those before it in its window.
struct TokenScore {
    TokenId id = 0;
    bool isScored = false; ///< False for a window's first
    float loss = 0;        ///< In nats
    TokenId best = 0;      ///< The model's own choice
    float editedLoss = 0;
    TokenId editedBest = 0;
    float divergence = 0; ///< KL(original || edited), in nats
};

struct Perplexity {
    double value = 0;
    double standardError = 0; ///< As if the tokens' losses were independent
};

enum class ModelTask : uint8_t { Language, Classification, Embedding };

/// How well the original does.
struct Baseline {
    ModelTask task = ModelTask::Language;
    Perplexity perplexity{};
    std::optional<double> accuracy{}; ///< Of a classifier, on examples that have labels
};

/// Only the figures of the model's task are set.
struct Damage {
    Perplexity perplexity{};
    double meanDivergence = 0;
    double topAgreement = 0; ///< From 0 to 1
    std::optional<double> accuracy{};
    std::optional<double> cosine{}; ///< The mean, of an embedding model

    /// 0 where nothing has changed, whatever the task.
    double distance() const { return cosine ? 1 - *cosine : meanDivergence; }
};

struct Evaluation {
    TokenizerPtr tokenizer;
    int64_t context = 0;
    int64_t textTokens = 0;
    std::vector<TokenScore> tokens{}; ///< The first of the text's, until it is done
    int64_t scored = 0;
    Perplexity original{};
    std::optional<Damage> edited{};
    RunReport run{};
};

/// `edited` may be null, and gets the tokens of `original`'s tokenizer. `onProgress`, if given, sees the result so far
/// after the first window and then less often. A comparison keeps both sides' states on disk.
Evaluation evaluate(Job& job, const Model& original, const Model* edited, std::string_view text,
                    const RunSettings& settings, const std::function<void(const Evaluation&)>& onProgress = nullptr);

/// For a second checkpoint: fails if it has a tokenizer that gives this text other tokens.
void requireSameTokens(Job& job, const Model& original, const Model& other, std::string_view text);

} // namespace ws
