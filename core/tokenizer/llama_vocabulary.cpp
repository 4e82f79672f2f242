#include "tokenizer/llama_vocabulary.h"

#include "tokenizer/json_steps.h"
#include "tokenizer/sentencepiece.h"
#include "tokenizer/sources.h"

#include <unordered_map>
#include <unordered_set>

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

/// llama.cpp takes such tokens for controls whatever a tokenizer says, and complains if they are not marked so.
bool looksLikeControl(std::string_view piece) {
    return piece.starts_with("<|") && piece.ends_with("|>");
}

void addAddedTokens(const Json& pipeline, LlamaVocabulary& vocabulary) {
    // Such a normalizer puts its space before the token too.
    const bool normalizesTokens = vocabulary.addsSpace && !pipeline.value("normalizer", Json()).is_null();
    std::vector<std::string> strippingPieces;
    for (const Json& token : pipeline.value("added_tokens", Json())) {
        const std::string piece = asText(member(token, "content"));
        const std::optional<int64_t> id = asSize(member(token, "id"));
        if (!id) {
            failDamaged(vocabulary.source, "the token '{}' has no valid id", piece);
        }
        const auto has = [&](const char* option) { return isTrue(member(token, option)); };
        vocabulary.entries.push_back(
            {*id, piece, has("special") || looksLikeControl(piece) ? Type::Control : Type::UserDefined, unmergedScore});
        if (has("lstrip") || has("rstrip") || has("single_word") || (normalizesTokens && has("normalized"))) {
            strippingPieces.push_back(piece);
        }
    }
    noteStrippingTokens(strippingPieces, vocabulary);
}

/// A token scores by its first merge. That is the same algorithm only if every two tokens that make up a third are
/// listed as a merge, which holds for what transformers made of a SentencePiece model.
void scoreByMerges(const std::vector<Merge>& merges, const std::string& unknown, LlamaVocabulary& vocabulary) {
    std::unordered_map<std::string_view, Entry*> byPiece;
    for (Entry& entry : vocabulary.entries) {
        byPiece[entry.piece] = &entry;
        entry.score = unmergedScore;
        if (entry.piece == unknown) {
            entry.type = Type::Unknown;
        } else if (spelledToken(0, entry.piece, {.hasByteTokens = true}).kind == token_kind::byte) {
            entry.type = Type::Byte;
        }
    }
    std::unordered_set<std::string> listed;
    for (size_t rank = 0; rank < merges.size(); ++rank) {
        const auto [left, right] = merges[rank];
        listed.insert(fmt::format("{} {}", left, right));
        if (const auto made = byPiece.find(fmt::format("{}{}", left, right)); made != byPiece.end()) {
            made->second->score = std::max(made->second->score, -static_cast<float>(rank));
        }
    }
    for (const Entry& entry : vocabulary.entries) {
        const std::string_view piece = entry.piece;
        for (size_t cut = 1; cut < piece.size() && byPiece.at(piece)->type == Type::Normal; ++cut) {
            const std::string_view left = piece.substr(0, cut);
            const std::string_view right = piece.substr(cut);
            const auto isNormal = [&](std::string_view part) {
                const auto found = byPiece.find(part);
                return found != byPiece.end() && found->second->type == Type::Normal;
            };
            if (isNormal(left) && isNormal(right) && !listed.contains(fmt::format("{} {}", left, right))) {
                refuseTokenizer(vocabulary.source, "llama.cpp would join '{}' and '{}', which its merges do not", left,
                                right);
            }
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
            return type == Type::UserDefined && looksLikeControl(token.piece) ? Type::Control : type;
        }
    }
    return Type::Normal;
}

} // namespace

void noteStrippingTokens(const std::vector<std::string>& pieces, LlamaVocabulary& vocabulary) {
    const std::string note = fmt::format(
        "llama.cpp matches added tokens as they are written, so it treats the spaces beside these otherwise: {}.",
        listSome(pieces));
    if (!pieces.empty() && std::ranges::count(vocabulary.notes, note) == 0) {
        vocabulary.notes.push_back(note);
    }
}

LlamaVocabulary llamaVocabularyFromJson(const SideFile& file) {
    const FastJson document(contentsOf(file), file.source);
    const Json pipeline = pipelineOf(document.root());
    LlamaVocabulary vocabulary{file.source};
    recognisePipeline(pipeline, vocabulary);
    simdjson::dom::object ids;
    simdjson::dom::array pairs;
    if (document.root()["model"]["vocab"].get(ids) != simdjson::SUCCESS ||
        document.root()["model"]["merges"].get(pairs) != simdjson::SUCCESS) {
        refuseTokenizer(file.source, "it has no vocabulary with merges");
    }
    for (const auto [piece, number] : ids) {
        int64_t id = 0;
        if (number.get(id) != simdjson::SUCCESS || id < 0) {
            failDamaged(file.source, "the token '{}' has no valid id", piece);
        }
        vocabulary.entries.push_back({id, std::string(piece)});
    }
    addAddedTokens(pipeline, vocabulary);
    std::vector<Merge> merges;
    for (const simdjson::dom::element pair : pairs) {
        merges.push_back(mergeWithoutSpaces(pair, file.source));
    }
    if (!vocabulary.isByteLevel()) {
        scoreByMerges(merges, asText(member(pipeline["model"], "unk_token")), vocabulary);
        return vocabulary;
    }
    vocabulary.merges.reserve(merges.size());
    for (const auto& [left, right] : merges) {
        vocabulary.merges.emplace_back(left).append(" ").append(right);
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
