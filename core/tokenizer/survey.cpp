#include "tokenizer/survey.h"

#include "base/error.h"
#include "tokenizer/sources.h"
#include "tokenizer/spaces.h"
#include "tokenizer/tokenizer_file.h"

namespace ws {
namespace {

using Kind = TokenizerSurvey::Kind;

/// Each kind has its own mark on the many pieces that start a word, or on those that do not.
Kind kindByPieces(const std::vector<Token>& tokens) {
    Kind kind = Kind::Other;
    ptrdiff_t most = 0;
    for (const auto& [mark, marked] : {std::pair<std::string_view, Kind>{"Ġ", Kind::ByteLevel},
                                       {spaceMark, Kind::SentencePiece},
                                       {"##", Kind::WordPiece}}) {
        const auto count = std::ranges::count_if(tokens, [start = mark](const Token& token) {
            return token.piece.starts_with(start) && token.piece.find_first_not_of('#') != std::string::npos;
        });
        kind = count > most ? marked : kind;
        most = std::max(most, count);
    }
    return kind;
}

TokenizerSurvey surveyOf(const std::vector<Token>& tokens, Kind kind, std::string_view name, std::string_view source) {
    constexpr std::array<std::string_view, 4> names{"byte-level BPE ", "SentencePiece ", "WordPiece ", ""};
    TokenizerSurvey survey{
        kind, fmt::format("a {}tokenizer ({})", name.empty() ? names[static_cast<size_t>(kind)] : name, source)};
    // Of two tokens with one id, the later decides whether it is special.
    std::map<int64_t, bool> isSpecial;
    for (const Token& token : tokens) {
        isSpecial.insert_or_assign(isSpecial.end(), std::min(token.id, mostTokens), token.kind == token_kind::special);
    }
    for (const auto& [id, special] : isSpecial) {
        survey.size = id + 1;
        survey.ordinarySize = special ? survey.ordinarySize : id + 1;
    }
    return survey;
}

TokenizerSurvey surveyFile(const SideFile& file, const Container& container) {
    std::string bytes = contentsOf(file);
    const TokenizerFormat format = formatOfTokenizer(bytes, file.source);
    if (format == TokenizerFormat::Tekken) {
        return {Kind::ByteLevel, "a Tekken tokenizer (tekken.json)"};
    }
    const std::vector<Token> tokens = readFileTokens(format, std::move(bytes), file.source, container);
    const Kind kind = format == TokenizerFormat::Tiktoken        ? Kind::ByteLevel
                      : format == TokenizerFormat::SentencePiece ? Kind::SentencePiece
                      : format == TokenizerFormat::WordList      ? Kind::WordPiece
                                                                 : kindByPieces(tokens);
    return surveyOf(tokens, kind, format == TokenizerFormat::Tiktoken ? "tiktoken " : "",
                    file.source.filename().string());
}

} // namespace

std::shared_ptr<const TokenizerSurvey> surveyTokenizer(Job& job, const Container& container) {
    const std::optional<SideFile> file = findTokenizerFile(container);
    if (!file && !hasGgufTokens(container)) {
        return nullptr;
    }
    return job.cache().get(makeKey("tokenizer survey", tokenizerKey(container)), [&] {
        if (file) {
            return surveyFile(*file, container);
        }
        const std::vector<Token> tokens = readGgufTokens(container);
        // llama.cpp's WordPiece marks its pieces as SentencePiece does.
        const bool isWordPiece = asText(ggufValue(container, "tokenizer.ggml.model")) == "bert";
        return surveyOf(tokens, isWordPiece ? Kind::WordPiece : kindByPieces(tokens), "", "GGUF");
    });
}

} // namespace ws
