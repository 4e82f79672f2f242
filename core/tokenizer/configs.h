#pragma once

#include "formats/side_files.h"

#include <set>

namespace ws {

/// An empty object if it is missing.
SortedJson jsonFile(const Container& container, const char* name);

/// The files beside a tokenizer. One that is missing is an empty object.
struct TokenizerConfigs {
    SortedJson config;
    SortedJson specialTokens;
    SortedJson addedTokens;
};

TokenizerConfigs readTokenizerConfigs(const Container& container);

struct DeclaredToken {
    std::string piece;
    bool isSpecial = false;
    bool stripsLeft = false;
    bool stripsRight = false;
    bool isSingleWord = false;
};

/// By id, which is -1 for one that is not valid. added_tokens.json is the older form of the config's list.
std::map<int64_t, DeclaredToken> numberedTokens(const TokenizerConfigs& configs);
/// The special tokens, which the configs name without an id.
std::set<std::string> namedTokens(const TokenizerConfigs& configs);
/// `role` is such as "eos". Empty if the configs name none.
std::string pieceWithRole(const TokenizerConfigs& configs, const std::string& role);

} // namespace ws
