// WordPiece, and vocab.txt as BERT's tokenizer reads it.

#include "base/unicode.h"
#include "formats/refusals.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/sources.h"

namespace ws {

WordModel wordPiece(const PieceIds& ids, std::string_view continuation, int32_t unknown, size_t mostCharacters) {
    PieceTrie starts;
    PieceTrie continuations;
    for (const auto& [piece, id] : ids) {
        starts.set(piece, id);
        if (piece.starts_with(continuation)) {
            continuations.set(std::string_view(piece).substr(continuation.size()), id);
        }
    }
    return [starts = std::move(starts), continuations = std::move(continuations), unknown,
            mostCharacters](const Job&, std::string_view word, std::vector<int32_t>& out) {
        const size_t first = out.size();
        for (bool fits = characterCount(word) <= mostCharacters; fits && !word.empty();) {
            const PieceTrie::Match match = (out.size() == first ? starts : continuations).longestPrefix(word);
            out.push_back(match.value);
            word.remove_prefix(match.length);
            fits = match.length > 0;
        }
        if (!word.empty()) {
            out.resize(first);
            out.push_back(unknown);
        }
    };
}

bool isBertClass(std::string_view name) {
    return isOneOf(name, {"Bert", "DistilBert", "Electra", "MobileBert"});
}

BertNormalizer configuredBertNormalizer(const TokenizerConfigs& configs) {
    const auto flagOr = [&](const char* key, bool fallback) {
        const SortedJson* value = member(configs.config, key);
        return value != nullptr && value->is_boolean() ? isTrue(value) : fallback;
    };
    const bool lowers = flagOr("do_lower_case", true);
    return {true, flagOr("tokenize_chinese_chars", true), flagOr("strip_accents", lowers), lowers};
}

Pipeline wordListPipeline(std::string_view bytes, const fs::path& path, const Container& container) {
    TokenizerConfigs configs = readTokenizerConfigs(container);
    if (const std::string name = usedTokenizerClass(container, configs); !isBertClass(name)) {
        refuseUnknownSplitting(path, name);
    }
    Pipeline pipeline(path);
    pipeline.name = fmt::format("WordPiece ({})", path.filename().string());
    PieceIds ids;
    for (const Token& token : readVocabText(bytes, path)) {
        ids.set(withoutOuterSpace(token.piece, false, true), pipeline.setText(token.id, token.text));
    }
    for (const auto& [key, piece] : {std::pair{"unk_token", "[UNK]"},
                                     {"sep_token", "[SEP]"},
                                     {"pad_token", "[PAD]"},
                                     {"cls_token", "[CLS]"},
                                     {"mask_token", "[MASK]"}}) {
        configs.specialTokens.emplace(key, piece);
    }
    const auto idOf = [&](const char* role) {
        const std::string piece = pieceWithRole(configs, role);
        if (ids.find(piece) == noToken) {
            failUnusableTokenizer(path, "it lacks the token '{}'", piece);
        }
        return ids.find(piece);
    };
    pipeline.normalizers.emplace_back(configuredBertNormalizer(configs));
    pipeline.splitters.push_back(splitAsBert());
    pipeline.model = wordPiece(ids, "##", idOf("unk"), usualWordCharacters);
    addConfiguredTokens(configs, ids, pipeline, true);
    pipeline.before = {idOf("cls")};
    pipeline.after = {idOf("sep")};
    return pipeline;
}

} // namespace ws
