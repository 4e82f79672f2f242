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
    /// Tensors of an unknown architecture that have a dimension of that size, perhaps by chance.
    std::vector<std::string> doubtful;
};

/// Fails if the model has no token embedding that fits its config.
TokenTensors findVocabulary(const Model& model);

/// Puts a new size in the config.
void recordVocabularySize(Model& model, int64_t size);

/// Tells `generate` never to choose the tokens in `ids`. False if the model does not generate.
bool suppressTokens(Model& model, Range ids);

} // namespace ws
