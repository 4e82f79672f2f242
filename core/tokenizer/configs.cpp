#include "tokenizer/configs.h"

namespace ws {
namespace {

DeclaredToken declaredBy(const SortedJson& token) {
    if (!token.is_object()) {
        return {asText(&token)};
    }
    const auto has = [&](const char* option) { return isTrue(member(token, option)); };
    return {asText(member(token, "content")), has("special"), has("lstrip"), has("rstrip"), has("single_word")};
}

} // namespace

SortedJson jsonFile(const Container& container, const char* name) {
    const SideFile* file = sideFile(container, name);
    return file != nullptr ? parseJsonObject<SortedJson>(contentsOf(*file), file->source) : SortedJson::object();
}

TokenizerConfigs readTokenizerConfigs(const Container& container) {
    return {jsonFile(container, "tokenizer_config.json"), jsonFile(container, "special_tokens_map.json"),
            jsonFile(container, "added_tokens.json")};
}

std::map<int64_t, DeclaredToken> numberedTokens(const TokenizerConfigs& configs) {
    std::map<int64_t, DeclaredToken> tokens;
    if (const SortedJson* listed = member(configs.config, "added_tokens_decoder");
        listed != nullptr && listed->is_object()) {
        for (const auto& item : listed->items()) {
            tokens[parseSize(item.key()).value_or(-1)] = declaredBy(item.value());
        }
        return tokens;
    }
    for (const auto& item : configs.addedTokens.items()) {
        tokens[asSize(&item.value()).value_or(-1)] = {item.key()};
    }
    return tokens;
}

std::set<std::string> namedTokens(const TokenizerConfigs& configs) {
    std::set<std::string> pieces;
    for (const SortedJson* names : {&configs.config, &configs.specialTokens}) {
        for (const auto& item : names->items()) {
            if (item.key().ends_with("_token")) {
                pieces.insert(declaredBy(item.value()).piece);
            } else if (item.key().ends_with("_special_tokens") && item.value().is_array()) {
                for (const SortedJson& token : item.value()) {
                    pieces.insert(declaredBy(token).piece);
                }
            }
        }
    }
    pieces.erase("");
    return pieces;
}

std::string pieceWithRole(const TokenizerConfigs& configs, const std::string& role) {
    for (const SortedJson* names : {&configs.config, &configs.specialTokens}) {
        if (const SortedJson* token = member(*names, (role + "_token").c_str());
            token != nullptr && !token->is_null()) {
            return declaredBy(*token).piece;
        }
    }
    return {};
}

} // namespace ws
