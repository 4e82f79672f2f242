#pragma once

// Text that a model writes itself covers what it has learnt, which no one corpus does.

#include "inference/runner.h"

namespace ws {

constexpr int64_t ownTextTokens = 16'384;

/// A number for the format that the model's chat template has. A template is code, so it is searched and never run.
size_t chatFormatOf(const Container& container);

/// All the prompts as one text, which identifies them.
std::string ownTextPrompts();

/// A text's tokens, without any that the tokenizer ends a text with.
std::vector<TokenId> promptTokens(const Job& job, const Tokenizer& tokenizer, std::string_view text);

/// Sequences of one length, sampled from prompts in many languages, code and chat. They are the same each time, and are
/// kept on disk.
std::vector<std::vector<TokenId>> sampleOwnText(const Runner& runner, const Tokenizer& tokenizer, size_t chatFormat);

} // namespace ws
