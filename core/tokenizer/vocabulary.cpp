#include "tokenizer/vocabulary.h"

#include "base/error.h"
#include "tokenizer/sources.h"

#include "tokenizer/tokenizer_file.h"
#include <array>

namespace ws {
namespace {

struct Source {
    const char* name;
    TokenizerFormat format; ///< A .model file is read as a tiktoken list if it is one
};

/// In order of preference.
constexpr std::array sources{
    Source{"tokenizer.json", TokenizerFormat::Stages},      Source{"vocab.json", TokenizerFormat::VocabJson},
    Source{"vocab.txt", TokenizerFormat::WordList},         Source{"tokenizer.model", TokenizerFormat::SentencePiece},
    Source{"spiece.model", TokenizerFormat::SentencePiece},
};

/// Null if there is none.
const Source* sourceOf(const Container& container) {
    const auto* found =
        std::ranges::find_if(sources, [&](const Source& source) { return container.sideFiles.contains(source.name); });
    return found == sources.end() ? nullptr : found;
}

/// Of the tokens with one id the last is kept, since added tokens follow the model's own.
void sortById(std::vector<Token>& tokens) {
    std::ranges::reverse(tokens);
    std::ranges::stable_sort(tokens, {}, &Token::id);
    tokens.erase(std::ranges::unique(tokens, {}, &Token::id).begin(), tokens.end());
}

} // namespace

bool hasVocabulary(const Container& container) {
    return hasGgufTokens(container) || sourceOf(container) != nullptr;
}

Vocabulary readVocabulary(Job& job, const Container& container) {
    job.throwIfCancelled();
    if (hasGgufTokens(container)) {
        return {"GGUF", readGgufTokens(container)};
    }
    const Source* source = sourceOf(container);
    if (source == nullptr) {
        failAt(container.path, "it has no vocabulary; open a GGUF file that has one, or a model's folder with "
                               "tokenizer.json, vocab.json, vocab.txt, tokenizer.model or spiece.model.");
    }
    const SideFile& file = container.sideFiles.at(source->name);
    Vocabulary vocabulary{source->name, readFileTokens(source->format, contentsOf(file), file.source, container)};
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
