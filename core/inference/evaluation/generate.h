#pragma once

#include "inference/settings.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

namespace ws {

struct Continuation {
    enum class Ending : uint8_t { NotYet, EndToken, Length, Context };

    std::vector<TokenId> tokens{}; ///< Without the prompt, and without an end token
    std::string text{};            ///< Valid UTF-8
    Ending ending = Ending::NotYet;
    RunReport run{};
};

/// Takes the likeliest token each time. `onToken`, if given, sees the result so far. Call it from a job's own thread.
Continuation generate(Job& job, const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                      int64_t mostTokens, const RunSettings& settings,
                      const std::function<void(const Continuation&)>& onToken = nullptr);

} // namespace ws
