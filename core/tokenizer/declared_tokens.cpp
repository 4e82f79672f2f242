#include "tokenizer/llama_vocabulary.h"

#include <set>
#include <unordered_map>

namespace ws {

using Type = LlamaVocabulary::Type;

void addDeclaredTokens(const TokenizerConfigs& configs, LlamaVocabulary& vocabulary) {
    std::unordered_map<std::string, size_t> positions;
    int64_t lastId = -1;
    for (size_t position = 0; position < vocabulary.entries.size(); ++position) {
        positions[vocabulary.entries[position].piece] = position;
        lastId = std::max(lastId, vocabulary.entries[position].id);
    }
    const auto append = [&](const std::string& piece, Type type) {
        positions[piece] = vocabulary.entries.size();
        vocabulary.entries.push_back({lastId = checkedAdd(lastId, 1), piece, type});
    };
    for (const auto& [id, token] : numberedTokens(configs)) {
        const Type type = addedTokenType(token.piece, token.isSpecial);
        auto found = positions.find(token.piece);
        if (found == positions.end() && vocabulary.marksSpaces()) {
            found = positions.find(replaceAll(token.piece, spaceMark, " "));
        }
        const size_t position = found != positions.end() ? found->second : vocabulary.entries.size();
        if (found != positions.end()) {
            Type& known = vocabulary.entries[position].type;
            known = known == Type::Normal && !vocabulary.isRunOfMarks(token.piece) ? type : known;
        } else if (id - 1 == lastId && !token.piece.empty()) {
            append(token.piece, type);
        } else {
            refuseTokenizer(vocabulary.source,
                            "it lacks '{}', whose id in the tokenizer's config is not the next free one", token.piece);
        }
        vocabulary.entries[position].stripsRight |= token.stripsRight;
        vocabulary.entries[position].matchesOtherwise |= token.stripsLeft || token.isSingleWord;
    }
    std::set<std::string> missing = namedTokens(configs);
    std::erase_if(missing, [&](const std::string& piece) { return positions.contains(piece); });
    // Versions of transformers number several such tokens in different orders.
    if (missing.size() > 1) {
        refuseTokenizer(vocabulary.source, "the tokenizer's config names {} without ids",
                        listSome({missing.begin(), missing.end()}));
    }
    std::ranges::for_each(missing, [&](const std::string& piece) { append(piece, Type::Control); });
    if (isTrue(member(configs.config, "split_special_tokens"))) {
        vocabulary.differences.emplace_back(
            "A GGUF cannot say split_special_tokens, so llama.cpp may match special tokens in a text.");
    }
}

} // namespace ws
