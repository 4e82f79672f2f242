#pragma once

#include "edit/draft.h"

namespace ws {

/// The tensors that have an entry for each token, which must change size together.
struct TokenTensors {
    struct Member {
        size_t weight;
        size_t dimension;
    };

    int64_t size = 0;
    std::vector<Member> members;
};

/// Refuses a model without a token embedding that fits its config, or with a tensor that may or may not count tokens.
TokenTensors findVocabulary(const Model& model);

/// Puts a new size in the config.
void recordVocabularySize(Model& model, int64_t old, int64_t size);

/// Tells `generate` never to choose the tokens in `ids`. False if the model does not generate.
bool suppressTokens(Model& model, Range ids);

} // namespace ws
