// SentencePiece's tokenizer.model, as its own library runs it.

#include "base/unicode.h"
#include "formats/folder_names.h"
#include "formats/refusals.h"
#include "tokenizer/encoding/character_map.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/sentencepiece.h"
#include "tokenizer/spaces.h"

#include <cmath>

namespace ws {
namespace {

using Algorithm = SentencePieceModel::Algorithm;

/// All that is done to a text before its tokens are chosen.
struct Preparation {
    CharacterMap rules;
    PieceTrie userPieces; ///< These are kept as they are written
    std::string space;
    bool squeezesSpaces;
    bool endsWordsWithSpace;
    Prepend addsSpace;

    std::string_view takeNormal(std::string_view& text) const {
        const size_t kept = userPieces.longestPrefix(text).length;
        const CharacterMap::Rule rule = kept > 0 ? CharacterMap::Rule() : rules.ruleFor(text);
        const std::string_view taken =
            kept > 0 || rule.length > 0 ? text.substr(0, kept + rule.length) : characterAt(text, 0);
        text.remove_prefix(taken.size());
        return rule.length > 0 ? rule.replacement : taken;
    }

    std::string_view withoutLeadingSpaces(std::string_view text) const {
        for (std::string_view rest = text; !rest.empty() && takeNormal(rest) == " ";) {
            text = rest;
        }
        return text;
    }

    void operator()(const Word& word, const WordSink& sink) const {
        std::string_view rest = squeezesSpaces ? withoutLeadingSpaces(word.text) : word.text;
        if (rest.empty()) {
            return;
        }
        const bool adds = addsSpace == Prepend::Always || (addsSpace == Prepend::First && word.isFirst);
        std::string normal = adds && !endsWordsWithSpace ? space : "";
        for (bool followsSpace = true; !rest.empty();) {
            std::string_view part = takeNormal(rest);
            if (squeezesSpaces && followsSpace) {
                part.remove_prefix(std::min(part.find_first_not_of(' '), part.size()));
            }
            normal += replaceAll(part, " ", space);
            followsSpace = part.empty() ? followsSpace : part.ends_with(' ');
        }
        while (squeezesSpaces && normal.ends_with(space)) {
            normal.resize(normal.size() - space.size());
        }
        normal += adds && endsWordsWithSpace ? space : "";
        if (!normal.empty()) {
            sink({normal, word.isFirst});
        }
    }
};

Fallback fallbackOf(const SentencePieceModel& model, const PieceIds& ids, const fs::path& path) {
    const auto unknown = std::ranges::find(model.tokens, token_kind::unknown, &Token::kind);
    if (unknown == model.tokens.end()) {
        failUnusableTokenizer(path, "it has no token for the unknown");
    }
    Fallback fallback{.unknown = static_cast<TokenId>(unknown->id), .fusesUnknown = true};
    if (model.fallsBackOnBytes) {
        fallback.findBytesIn(ids);
        if (std::ranges::count(fallback.bytes, noToken) > 0) {
            failDamaged(path, "it falls back on bytes, and lacks the tokens of some");
        }
    }
    return fallback;
}

WordModel unigramOf(const SentencePieceModel& model, Fallback fallback) {
    constexpr float unknownPenalty = 10;
    ScoredPieces pieces{{}, model.scores, std::move(fallback)};
    float lowest = std::numeric_limits<float>::max();
    for (const Token& token : model.tokens) {
        float& score = pieces.scores[static_cast<size_t>(token.id)];
        if (token.kind == token_kind::normal) {
            lowest = std::min(lowest, score);
        } else if (token.kind == token_kind::added) {
            score = static_cast<float>(0.1 * static_cast<double>(token.piece.size() - 1));
        } else {
            continue;
        }
        pieces.ids.set(token.piece, static_cast<TokenId>(token.id));
    }
    return unigram(std::move(pieces), lowest - unknownPenalty);
}

/// A user's pieces are taken whole, and nothing is joined to them.
WordModel bpeOf(const SentencePieceModel& model, Fallback fallback, const fs::path& path) {
    ScoredPieces pieces{{}, model.scores, std::move(fallback)};
    AddedTokens whole;
    std::vector<bool> isUnused(model.tokens.size());
    for (const Token& token : model.tokens) {
        const bool isLoneControl = token.kind == token_kind::special && characterAt(token.piece, 0) == token.piece;
        isUnused[static_cast<size_t>(token.id)] = token.kind == token_kind::unused;
        if (token.kind == token_kind::added) {
            whole.add({token.piece, static_cast<TokenId>(token.id)});
        } else if (token.kind == token_kind::normal || token.kind == token_kind::unused || isLoneControl) {
            pieces.ids.set(token.piece, static_cast<TokenId>(token.id));
        }
    }
    return [bpe = bpeByScores(std::move(pieces)), whole = std::move(whole), isUnused = std::move(isUnused),
            path](const Job& job, std::string_view text, std::vector<TokenId>& ids) {
        const auto start = std::ssize(ids);
        whole.splitLeftmost(job, text, [&](std::string_view stretch, TokenId id) {
            if (id != noToken) {
                ids.push_back(id);
            } else {
                bpe(job, stretch, ids);
            }
        });
        if (std::any_of(ids.begin() + start, ids.end(),
                        [&](TokenId id) { return isUnused[static_cast<size_t>(id)]; })) {
            refuseToEncode(path,
                           "the text needs a piece that is marked as unused, and splitting those is not implemented");
        }
    };
}

PieceIds readPieces(const SentencePieceModel& model, Pipeline& pipeline) {
    PieceIds ids;
    for (const Token& token : model.tokens) {
        if (token.piece.empty() || !isValidUtf8(token.piece) || ids.find(token.piece) != noToken ||
            !std::isfinite(model.scores[static_cast<size_t>(token.id)])) {
            failDamaged(pipeline.source, "token {} is empty, repeated, not UTF-8 or without a finite score", token.id);
        }
        ids.set(token.piece, pipeline.setText(token.id, token.text));
    }
    return ids;
}

std::optional<bool> statedFlag(const TokenizerConfigs& configs, const char* key) {
    const SortedJson* value = member(configs.config, key);
    return value != nullptr && value->is_boolean() ? std::optional(isTrue(value)) : std::nullopt;
}

/// Llama's tokenizers start every text with a token, and T5's end it with one.
void addEnds(const SentencePieceModel& model, const TokenizerConfigs& configs, bool isT5, const PieceIds& ids,
             Pipeline& pipeline) {
    const auto idOf = [&](const char* role, const std::string& own) {
        const TokenId named = ids.find(pieceWithRole(configs, role));
        return named != noToken ? named : ids.find(own);
    };
    const TokenId first = idOf("bos", model.firstPiece);
    const TokenId last = idOf("eos", model.lastPiece);
    if (first != noToken && statedFlag(configs, "add_bos_token").value_or(!isT5)) {
        pipeline.before.push_back(first);
    }
    if (last != noToken && statedFlag(configs, "add_eos_token").value_or(isT5)) {
        pipeline.after.push_back(last);
    }
    pipeline.addEnd(last);
}

} // namespace

Pipeline sentencePiecePipeline(std::string_view bytes, const fs::path& path, const Container& container) {
    const SentencePieceModel model = readSentencePiece(bytes, path);
    if (!model.hasSettings) {
        failDamaged(path, "it ends before its settings");
    }
    if (model.algorithm == Algorithm::Other) {
        refuseToEncode(path, "it is a SentencePiece model of words or characters, and not BPE or unigram");
    }
    const TokenizerConfigs configs = readTokenizerConfigs(container);
    const std::string name = tokenizerClassOf(container, configs);
    // Other classes change the text or renumber the tokens.
    if (!isOneOf(name, {"", "Llama", "LLaMA", "CodeLlama", "Gemma", "T5"})) {
        refuseToEncode(path, "the class {} is not implemented; put the model's tokenizer.json beside it", name);
    }
    const bool isBpe = model.algorithm == Algorithm::Bpe;
    Pipeline pipeline(path);
    pipeline.name = fmt::format("SentencePiece {} ({})", isBpe ? "BPE" : "unigram", path.filename().string());
    PieceIds ids = readPieces(model, pipeline);
    Fallback fallback = fallbackOf(model, ids, path);
    pipeline.model = isBpe ? bpeOf(model, std::move(fallback), path) : unigramOf(model, std::move(fallback));
    pipeline.wordsAreIndependent = false; // Unknown tokens fuse.
    addConfiguredTokens(configs, ids, pipeline);
    const bool isT5 = (name.empty() ? usualTokenizerClass(container) : name) == "T5";
    addEnds(model, configs, isT5, ids, pipeline);

    const Prepend addsSpace = !statedFlag(configs, "add_prefix_space").value_or(model.addsSpace) ? Prepend::Never
                              : statedFlag(configs, "legacy").value_or(true)                     ? Prepend::Always
                                                                                                 : Prepend::First;
    Preparation preparation{
        {model.characterMap, path}, {},       std::string(model.marksSpaces ? spaceMark : " "), model.squeezesSpaces,
        model.endsWordsWithSpace,   addsSpace};
    for (const Token& token : model.tokens) {
        if (token.kind == token_kind::added) {
            preparation.userPieces.set(token.piece, static_cast<TokenId>(token.id));
        }
    }
    pipeline.splitters.emplace_back(std::move(preparation));
    return pipeline;
}

} // namespace ws
