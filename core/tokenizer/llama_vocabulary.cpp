#include "tokenizer/llama_vocabulary.h"

#include "tokenizer/json_steps.h"
#include "tokenizer/sentencepiece.h"
#include "tokenizer/sources.h"

namespace ws {
namespace {

using Type = LlamaVocabulary::Type;
using Entry = LlamaVocabulary::Entry;

/// Below the score of any merge.
constexpr float unmergedScore = -1e9F;

Merge mergeWithoutSpaces(simdjson::dom::element element, const fs::path& path) {
    const Merge merge = mergeOf(element, path);
    if (contains(merge.first, " ") || contains(merge.second, " ")) {
        refuseTokenizer(path, "its merge of '{}' and '{}' has a space in it", merge.first, merge.second);
    }
    return merge;
}

void addAddedTokens(const Json& pipeline, LlamaVocabulary& vocabulary) {
    // Such a normalizer puts its space before the token too.
    const bool normalizesTokens = vocabulary.addsSpace && !pipeline.value("normalizer", Json()).is_null();
    for (const Json& token : pipeline.value("added_tokens", Json())) {
        const std::string piece = asText(member(token, "content"));
        const std::optional<int64_t> id = asSize(member(token, "id"));
        if (!id) {
            failDamaged(vocabulary.source, "the token '{}' has no valid id", piece);
        }
        const auto has = [&](const char* option) { return isTrue(member(token, option)); };
        const Type type = addedTokenType(piece, has("special"));
        const bool isMerged = type == Type::UserDefined && vocabulary.isRunOfMarks(piece);
        const bool isFolded = vocabulary.kind == LlamaVocabulary::Kind::WordPiece && has("normalized");
        vocabulary.entries.push_back(
            {*id, piece, isMerged ? Type::Normal : type, unmergedScore, has("rstrip"),
             has("lstrip") || has("single_word") || isFolded || (normalizesTokens && has("normalized"))});
    }
}

/// Of two entries with one id, the later stays.
void dropReplacedEntries(std::vector<Entry>& entries) {
    std::ranges::reverse(entries);
    std::ranges::stable_sort(entries, {}, &Entry::id);
    entries.erase(std::ranges::unique(entries, {}, &Entry::id).begin(), entries.end());
}

void markFallbackTokens(const std::string& unknown, LlamaVocabulary& vocabulary) {
    for (Entry& entry : vocabulary.entries) {
        if (entry.piece == unknown) {
            entry.type = Type::Unknown;
        } else if (spelledToken(0, entry.piece, {.hasByteTokens = true}).kind == token_kind::byte) {
            entry.type = Type::Byte;
        }
    }
}

Type typeOf(const Token& token) {
    for (const auto& [kind, type] : {std::pair{token_kind::unknown, Type::Unknown},
                                     {token_kind::special, Type::Control},
                                     {token_kind::added, Type::UserDefined},
                                     {token_kind::unused, Type::Unused},
                                     {token_kind::byte, Type::Byte}}) {
        if (token.kind == kind) {
            return type == Type::UserDefined || type == Type::Control
                       ? addedTokenType(token.piece, type == Type::Control)
                       : type;
        }
    }
    return Type::Normal;
}

} // namespace

Type addedTokenType(std::string_view piece, bool isSpecial) {
    // llama.cpp's parser of a chat's answer sees only tokens that are printed, which controls are not.
    if (isOneOf(piece, {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>",
                        "<tool_response|>", "<|\"|>"})) {
        return Type::UserDefined;
    }
    // Its converter takes these for controls whatever a tokenizer says.
    const auto isBetween = [&](std::string_view start, std::string_view end) {
        return piece.starts_with(start) && piece.ends_with(end);
    };
    const bool looksSpecial = isBetween("<|", "|>") || isBetween("<｜", "｜>") || isBetween("<unused", ">") ||
                              isOneOf(piece, {"<pad>", "<mask>", "<2mass>", "[@BOS@]"});
    return isSpecial || looksSpecial ? Type::Control : Type::UserDefined;
}

LlamaVocabulary llamaVocabularyFromJson(const Job& job, const SideFile& file, bool prefersMerges) {
    const FastJson document(contentsOf(file), file.source);
    const Json pipeline = pipelineOf(document.root());
    LlamaVocabulary vocabulary{file.source};
    recognisePipeline(pipeline, vocabulary);
    simdjson::dom::object ids;
    simdjson::dom::array pairs;
    const bool isWordPiece = vocabulary.kind == LlamaVocabulary::Kind::WordPiece;
    if (document.root()["model"]["vocab"].get(ids) != simdjson::SUCCESS ||
        (!isWordPiece && document.root()["model"]["merges"].get(pairs) != simdjson::SUCCESS)) {
        refuseTokenizer(file.source, "it has no vocabulary with merges");
    }
    for (const auto [piece, number] : ids) {
        int64_t id = 0;
        if (number.get(id) != simdjson::SUCCESS || id < 0) {
            failDamaged(file.source, "the token '{}' has no valid id", piece);
        }
        vocabulary.entries.push_back({id, std::string(piece), Type::Normal, unmergedScore});
    }
    addAddedTokens(pipeline, vocabulary);
    dropReplacedEntries(vocabulary.entries);
    const std::string unknown = asText(member(pipeline["model"], "unk_token"));
    if (const auto found = std::ranges::find(vocabulary.entries, unknown, &Entry::piece);
        found != vocabulary.entries.end()) {
        vocabulary.unknown = found->id;
    }
    if (isWordPiece) {
        return vocabulary;
    }
    std::vector<Merge> merges;
    for (const simdjson::dom::element pair : pairs) {
        merges.push_back(mergeWithoutSpaces(pair, file.source));
    }
    if (vocabulary.marksSpaces()) {
        markFallbackTokens(unknown, vocabulary);
    }
    applyMerges(job, merges, prefersMerges, vocabulary);
    return vocabulary;
}

LlamaVocabulary llamaVocabularyFromWordList(const SideFile& file) {
    LlamaVocabulary vocabulary{.source = file.source, .kind = LlamaVocabulary::Kind::WordPiece};
    for (const Token& token : readVocabText(contentsOf(file), file.source)) {
        const bool isSpecial = isOneOf(token.kind, {token_kind::special, token_kind::unknown});
        vocabulary.entries.push_back({token.id, token.piece, isSpecial ? Type::Control : Type::Normal});
        for (const auto& [piece, role] :
             {std::pair{"[CLS]", &vocabulary.first}, {"[SEP]", &vocabulary.last}, {"[UNK]", &vocabulary.unknown}}) {
            *role = token.piece == piece ? token.id : *role;
        }
    }
    return vocabulary;
}

LlamaVocabulary llamaVocabularyFromSentencePiece(const SideFile& file, const Container& container) {
    const std::string bytes = contentsOf(file);
    if (isTiktoken(bytes, file.source)) {
        failAt(file.source,
               "a tiktoken list does not say how text is split; put the model's tokenizer.json beside it.");
    }
    SentencePieceModel model = readSentencePiece(bytes, file.source);
    if (model.algorithm != SentencePieceModel::Algorithm::Bpe) {
        refuseTokenizer(file.source, "it is not a BPE model, and only those are translated");
    }
    if (model.squeezesSpaces || model.rewritesText()) {
        refuseTokenizer(file.source, "it normalizes text or its spaces, which llama.cpp would not");
    }
    applyTokenizerConfigs(container, model.tokens);
    LlamaVocabulary vocabulary{.source = file.source, .addsSpace = model.addsSpace};
    for (size_t index = 0; index < model.tokens.size(); ++index) {
        const Token& token = model.tokens[index];
        const Type type = typeOf(token);
        // llama.cpp looks for a user's tokens before it marks the spaces.
        vocabulary.entries.push_back({token.id, type == Type::UserDefined ? token.text : token.piece, type,
                                      index < model.scores.size() ? model.scores[index] : unmergedScore});
    }
    return vocabulary;
}

} // namespace ws
