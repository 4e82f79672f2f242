// A GGUF's own tokenizer, as llama.cpp runs it when it adds and parses special tokens.

#include "formats/refusals.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/sources.h"
#include "tokenizer/spaces.h"

#include <cmath>

namespace ws {
namespace {

/// llama.cpp takes these for special tokens whatever their type, and ends a generation at them.
bool endsGeneration(std::string_view piece) {
    return isOneOf(piece, {"<|eot_id|>",
                           "<|eom_id|>",
                           "<|im_end|>",
                           "<|end|>",
                           "<|return|>",
                           "<|call|>",
                           "<|flush|>",
                           "<|calls|>",
                           "<end_of_turn>",
                           "<|endoftext|>",
                           "<|end_of_text|>",
                           "</s>",
                           "<EOT>",
                           "_<EOT>",
                           "[EOT]",
                           "[EOS]",
                           "<end_of_utterance>",
                           "<eos>",
                           "<turn|>",
                           "<|tool_response>",
                           "<｜end▁of▁sentence｜>"});
}

/// It takes these for special tokens too.
bool marksCode(std::string_view piece) {
    return isOneOf(piece, {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|fim_pad|>",  "<|fim_repo|>",
                           "<|repo_name|>",  "<|file_sep|>",   "<fim_prefix>",   "<fim_suffix>", "<fim_middle>",
                           "<fim_pad>",      "<reponame>",     "<PRE>",          "<SUF>",        "<MID>",
                           "<PAD>",          "[PAD]",          "<fim-prefix>",   "<fim-suffix>", "<fim-middle>",
                           "<fim-pad>",      "<fim-repo>",     "<REPO>"});
}

class GgufReader {
public:
    explicit GgufReader(const Container& container) : container_(container), pipeline_(container.path) {}

    Pipeline read() {
        const Json stated = value("model");
        const std::string kind = asText(&stated);
        if (kind == "llama") {
            readSentencePiece();
        } else if (kind == "gpt2") {
            readByteLevel();
        } else if (kind == "gemma4") {
            readMarkedSpaces();
        } else if (kind == "bert") {
            readWordPiece();
        } else {
            refuseToEncode(container_.path,
                           "its kind is '{}', and only 'llama', 'gpt2', 'gemma4' and 'bert' are implemented",
                           asUtf8(kind));
        }
        return std::move(pipeline_);
    }

private:
    Json value(std::string_view key) const { return wholeGgufValue(container_, fmt::format("tokenizer.ggml.{}", key)); }

    bool flag(std::string_view key, bool fallback) const {
        const Json stated = value(key);
        return stated.is_boolean() ? isTrue(&stated) : fallback;
    }

    TokenId idOf(std::string_view role, TokenId fallback) const {
        const Json stated = value(fmt::format("{}_token_id", role));
        const int64_t id = asSize(&stated).value_or(pipeline_.size());
        return id < pipeline_.size() ? static_cast<TokenId>(id) : fallback < pipeline_.size() ? fallback : noToken;
    }

    PieceIds readTokens() {
        const Json name = wholeGgufValue(container_, "general.name");
        const bool isPhi3 = contains(lowerCase(asText(&name)), "phi-3") || contains(lowerCase(asText(&name)), "phi3");
        pipeline_.matchesLongestFirst = true;
        PieceIds ids;
        const std::vector<Token> tokens = readGgufTokens(container_);
        const auto has = [&](std::string_view piece) {
            return std::ranges::find(tokens, piece, &Token::piece) != tokens.end();
        };
        // Beside these, "<|end|>" ends one message of several, and "</s>" is a tag of HTML.
        const bool hasChannels = (has("<|call|>") || has("<|calls|>")) && (has("<|return|>") || has("<|flush|>"));
        const bool hasTags = has("<|tool_response>");
        for (const Token& token : tokens) {
            const TokenId id = pipeline_.setText(token.id, token.text);
            if (token.piece.empty()) {
                continue;
            }
            if (ids.find(token.piece) != noToken) {
                failUnusableTokenizer(container_.path, "it has two ids for the token '{}'", asUtf8(token.piece));
            }
            ids.set(token.piece, id);
            if (hasTags && token.piece == "</s>") {
                continue;
            }
            const bool ends = endsGeneration(token.piece);
            const bool isSpecial = ends || marksCode(token.piece) ||
                                   isOneOf(token.kind, {token_kind::special, token_kind::added, token_kind::unknown});
            // One that is not UTF-8 could match a part of a character.
            if (isSpecial && isValidUtf8(token.piece)) {
                const bool strips = isPhi3 && stripsInPhi3(token.piece);
                pipeline_.added.add({.content = token.piece, .id = id, .stripsRight = strips});
            }
            pipeline_.addEnd(ends && !(hasChannels && token.piece == "<|end|>") ? id : noToken);
        }
        return ids;
    }

    void readEnds(bool starts, TokenId first, TokenId last) {
        first = idOf("bos", first);
        last = idOf("eos", last);
        pipeline_.before.assign(starts ? 1 : 0, first);
        pipeline_.after.assign(flag("add_eos_token", false) ? 1 : 0, last);
        if (std::ranges::count(pipeline_.before, noToken) + std::ranges::count(pipeline_.after, noToken) > 0) {
            failDamaged(container_.path, "it adds a token to every text that it does not have");
        }
        for (const TokenId id : {last, idOf("eot", noToken), idOf("eom", noToken)}) {
            pipeline_.addEnd(id);
        }
    }

    void readSentencePiece() {
        pipeline_.name = "SentencePiece BPE (GGUF)";
        ScoredPieces pieces{readTokens()};
        pieces.scores.resize(pipeline_.texts.size());
        const Json scores = value("scores");
        for (size_t id = 0; id < pieces.scores.size() && !scores.is_null(); ++id) {
            const std::optional<double> score =
                asNumber(scores.is_array() && id < scores.size() ? &scores[id] : nullptr);
            if (!score || std::isnan(*score)) {
                failUnusableTokenizer(container_.path, "token {} has no score", id);
            }
            pieces.scores[id] = static_cast<float>(*score);
        }
        pieces.fallback.findBytesIn(pieces.ids);
        readEnds(flag("add_bos_token", true), 1, 2);
        pipeline_.normalizers.emplace_back(
            [start = flag("add_space_prefix", true) ? spaceMark : ""](std::string_view text) {
                return std::string(start) + replaceAll(text, " ", spaceMark);
            });
        pipeline_.model = bpeByScores(std::move(pieces));
    }

    void readByteLevel() {
        constexpr TokenId defaultEnd = 11;
        pipeline_.name = "byte-level BPE (GGUF)";
        const LlamaSplitting& splitting = ggufSplitting(container_);
        MergeList list{.ids = readTokens(), .ignoresMerges = splitting.ignoresMerges, .followsLlamaCpp = true};
        const auto merges = ggufMerges(container_);
        list.merges.assign(merges.begin(), merges.end());
        readEnds(flag("add_bos_token", splitting.ignoresMerges), defaultEnd, defaultEnd);
        for (const std::string_view pattern : splitting.patterns) {
            // llama.cpp folds only ASCII, and so does not take "ſ" for an "s".
            const std::string exact =
                replaceAll(pattern, "(?i:'s|'t|'re|'ve|'m|'ll|'d)", "(?:'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL]))");
            pipeline_.splitters.push_back(splitBy(TextPattern::ofKnownRegex(exact)));
        }
        pipeline_.splitters.push_back(spellBytes());
        pipeline_.model = bpeByMerges(std::move(list), container_.path);
    }

    void readMarkedSpaces() {
        pipeline_.name = "SentencePiece-style BPE (GGUF)";
        MergeList list{.ids = readTokens()};
        const auto merges = ggufMerges(container_);
        list.merges.assign(merges.begin(), merges.end());
        list.fallback.findBytesIn(list.ids);
        readEnds(true, noToken, noToken);
        pipeline_.normalizers.emplace_back([](std::string_view text) { return replaceAll(text, " ", spaceMark); });
        pipeline_.splitters.push_back(splitBy(TextPattern::ofKnownRegex("\n+")));
        // A run of line feeds that is a token is taken whole.
        std::map<size_t, TokenId> runs;
        for (const auto& [piece, id] : list.ids) {
            if (piece.find_first_not_of('\n') == std::string::npos) {
                runs[piece.size()] = id;
            }
        }
        pipeline_.model = [runs, bpe = bpeByMerges(std::move(list), container_.path)](
                              const Job& job, std::string_view word, std::vector<TokenId>& ids) {
            if (word.starts_with('\n') && runs.contains(word.size())) {
                ids.push_back(runs.at(word.size()));
            } else {
                bpe(job, word, ids);
            }
        };
    }

    /// The ids by default are those of BERT.
    void readWordPiece() {
        pipeline_.name = "WordPiece (GGUF)";
        const PieceIds ids = readTokens();
        const TokenId unknown = idOf("unknown", 100);
        pipeline_.before = {idOf("bos", 101)};
        pipeline_.after = {idOf("seperator", 102)};
        if (unknown == noToken || pipeline_.before[0] == noToken || pipeline_.after[0] == noToken) {
            failDamaged(container_.path, "it names no token for the start, the end or an unknown word");
        }
        setGgufWordPieceStages(ids, unknown, pipeline_);
    }

    const Container& container_;
    Pipeline pipeline_;
};

} // namespace

const LlamaSplitting& ggufSplitting(const Container& container) {
    const std::span<const LlamaSplitting> table = llamaSplittings();
    const Json stated = wholeGgufValue(container, "tokenizer.ggml.pre");
    const std::string name = asText(&stated);
    const auto found =
        std::ranges::find_if(table, [&](const LlamaSplitting& row) { return std::ranges::count(row.names, name) > 0; });
    if (found == table.end() && isOneOf(name, {"", "default"})) {
        refuseToEncode(container.path, "tokenizer.ggml.pre does not say how text is split; convert the model again");
    }
    if (found == table.end()) {
        refuseToEncode(container.path, "its pre-tokenizer '{}' is not implemented", asUtf8(name));
    }
    return *found;
}

std::vector<std::pair<std::string, std::string>> ggufMerges(const Container& container) {
    const Json stated = wholeGgufValue(container, "tokenizer.ggml.merges");
    if (!stated.is_array()) {
        failUnusableTokenizer(container.path, "it has no list tokenizer.ggml.merges");
    }
    std::vector<std::pair<std::string, std::string>> merges;
    merges.reserve(stated.size());
    PieceIds seen;
    seen.reserve(stated.size());
    for (const Json& item : stated) {
        const std::string merge = asText(&item);
        const size_t space = merge.find(' ', 1);
        if (space == std::string::npos) {
            failDamaged(container.path, "a merge is not a pair of tokens");
        }
        if (seen.find(merge) == noToken) {
            seen.set(merge, 0);
            merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
        }
    }
    return merges;
}

Pipeline ggufPipeline(const Container& container) {
    return GgufReader(container).read();
}

} // namespace ws
