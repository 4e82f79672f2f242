#include "tokenizer/vocabulary.h"

#include "base/error.h"
#include "tokenizer/sources.h"

#include <array>

namespace ws {
namespace {

/// In order of preference.
constexpr std::array<std::string_view, 5> sourceFiles{"tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model",
                                                      "spiece.model"};

/// Empty if there is none.
std::string sourceFileOf(const Container& container) {
    const auto* found = std::ranges::find_if(
        sourceFiles, [&](std::string_view name) { return container.sideFiles.contains(std::string(name)); });
    return found == sourceFiles.end() ? "" : std::string(*found);
}

std::vector<Token> readFileTokens(const Container& container, const std::string& name) {
    const SideFile& file = container.sideFiles.at(name);
    std::string contents = contentsOf(file);
    const bool standsAlone = name == "tokenizer.json";
    std::vector<Token> tokens;
    if (name.ends_with(".json")) {
        tokens = (standsAlone ? readTokenizerJson : readVocabJson)(std::move(contents), file.source);
    } else {
        tokens = (name == "vocab.txt" ? readVocabText : readTokenizerModel)(contents, file.source);
    }
    if (tokens.empty()) {
        failDamaged(file.source, "it holds no tokens");
    }
    if (!standsAlone) {
        applyTokenizerConfigs(container, tokens);
    }
    return tokens;
}

/// Of the tokens with one id the last is kept, since added tokens follow the model's own.
void sortById(std::vector<Token>& tokens) {
    std::ranges::reverse(tokens);
    std::ranges::stable_sort(tokens, {}, &Token::id);
    tokens.erase(std::ranges::unique(tokens, {}, &Token::id).begin(), tokens.end());
}

} // namespace

bool hasVocabulary(const Container& container) {
    return hasGgufTokens(container) || !sourceFileOf(container).empty();
}

Vocabulary readVocabulary(Job& job, const Container& container) {
    job.throwIfCancelled();
    if (hasGgufTokens(container)) {
        return {"GGUF", readGgufTokens(container)};
    }
    const std::string name = sourceFileOf(container);
    if (name.empty()) {
        failAt(container.path, "it has no vocabulary; open a GGUF file that has one, or a model's folder with "
                               "tokenizer.json, vocab.json, vocab.txt, tokenizer.model or spiece.model.");
    }
    Vocabulary vocabulary{name, readFileTokens(container, name)};
    job.throwIfCancelled();
    sortById(vocabulary.tokens);
    return vocabulary;
}

std::vector<size_t> searchVocabulary(const Vocabulary& vocabulary, std::string_view query) {
    const std::string lowered = lowerCase(query);
    const std::string asWord = " " + lowered;
    const std::optional<int64_t> id = parseSize(query);
    std::vector<size_t> exact;
    std::vector<size_t> nearlyExact;
    std::vector<size_t> partial;
    for (size_t position = 0; position < vocabulary.tokens.size(); ++position) {
        const Token& token = vocabulary.tokens[position];
        if (query.empty() || token.id == id || token.piece == query || token.text == query) {
            exact.push_back(position);
            continue;
        }
        const std::string piece = lowerCase(token.piece);
        const std::string text = lowerCase(token.text);
        if (piece == lowered || text == lowered || text == asWord) {
            nearlyExact.push_back(position);
        } else if (contains(piece, lowered) || contains(text, lowered)) {
            partial.push_back(position);
        }
    }
    exact.insert(exact.end(), nearlyExact.begin(), nearlyExact.end());
    exact.insert(exact.end(), partial.begin(), partial.end());
    return exact;
}

} // namespace ws
