#include "tokenizer/vocabulary.h"

#include "base/error.h"
#include "tokenizer/sources.h"
#include "tokenizer/tokenizer_file.h"

namespace ws {
namespace {

/// The file that encodes, so that the ids that are listed are the ones that the model is given.
std::optional<SideFile> listedFile(const Container& container) {
    const std::optional<SideFile> file = findTokenizerFile(container);
    return file && file->source.filename() != "tekken.json" ? file : std::nullopt;
}

/// Of the tokens with one id the last is kept, since added tokens follow the model's own.
void sortById(std::vector<Token>& tokens) {
    std::ranges::reverse(tokens);
    std::ranges::stable_sort(tokens, {}, &Token::id);
    tokens.erase(std::ranges::unique(tokens, {}, &Token::id).begin(), tokens.end());
}

} // namespace

bool hasVocabulary(const Container& container) {
    return hasGgufTokens(container) || listedFile(container).has_value();
}

Vocabulary readVocabulary(Job& job, const Container& container) {
    job.throwIfCancelled();
    if (hasGgufTokens(container)) {
        return {"GGUF", readGgufTokens(container)};
    }
    const std::optional<SideFile> file = listedFile(container);
    if (!file) {
        failAt(container.path, "it has no vocabulary; open a GGUF file that has one, or a model's folder with "
                               "tokenizer.json, vocab.json, vocab.txt, tokenizer.model or spiece.model.");
    }
    std::string bytes = contentsOf(*file);
    const TokenizerFormat format = formatOfTokenizer(bytes, file->source);
    if (format == TokenizerFormat::Tekken) {
        failAt(file->source, "Tekken's tokens cannot be listed; put the model's tokenizer.json beside it.");
    }
    Vocabulary vocabulary{file->source.filename(), readFileTokens(format, std::move(bytes), file->source, container)};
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
