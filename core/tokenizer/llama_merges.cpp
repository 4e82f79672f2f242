// Expresses the merges of a tokenizer.json for one of llama.cpp's kinds of BPE.

#include "tokenizer/encoding/text_pattern.h"
#include "tokenizer/encoding/word_model.h"
#include "tokenizer/json_steps.h"
#include "tokenizer/llama_vocabulary.h"

#include <unordered_map>
#include <unordered_set>

namespace ws {
namespace {

/// The ordinary tokens, of those `chosen`, whose own text the merges turn into several tokens.
std::vector<std::string> unreachableTokens(const Job& job, const std::vector<Merge>& merges,
                                           const LlamaVocabulary& vocabulary, bool (*chosen)(std::string_view)) {
    MergeList list{.merges = merges};
    for (const LlamaVocabulary::Entry& entry : vocabulary.entries) {
        list.ids.set(entry.piece, static_cast<int32_t>(entry.id));
    }
    const WordModel model = bpeByMerges(std::move(list), vocabulary.source);
    std::vector<std::string> pieces;
    std::vector<int32_t> ids;
    for (const LlamaVocabulary::Entry& entry : vocabulary.entries) {
        if (entry.type == LlamaVocabulary::Type::Normal && chosen(entry.piece)) {
            ids.clear();
            model(job, entry.piece, ids);
            if (ids.size() > 1) {
                pieces.push_back(entry.piece);
            }
        }
    }
    return pieces;
}

/// A setting that llama.cpp has otherwise changes nothing for most vocabularies, which were trained with it.
void requireSameWords(const Job& job, const std::vector<Merge>& merges, LlamaVocabulary& vocabulary) {
    if (vocabulary.separatesNumbers) {
        const TextPattern border = TextPattern::ofKnownRegex(R"(\p{N}\P{N}|\P{N}\p{N})");
        for (const auto& [left, right] : merges) {
            const std::string piece = fmt::format("{}{}", left, right);
            border.forEachStretch(piece, [&](std::string_view /*stretch*/, bool isMatch) {
                if (isMatch) {
                    refuseTokenizer(vocabulary.source, "llama.cpp would make '{}', which its step Digits splits",
                                    piece);
                }
            });
        }
    }
    if (vocabulary.ignoresMerges == vocabulary.splitting->ignoresMerges) {
        return;
    }
    const auto pieces = unreachableTokens(job, merges, vocabulary, [](std::string_view) { return true; });
    if (!pieces.empty() && vocabulary.splitting->approximated.empty()) {
        refuseTokenizer(vocabulary.source, "llama.cpp has the opposite ignore_merges, which matters for {}",
                        listSome(pieces));
    }
    if (!pieces.empty()) {
        vocabulary.notes.push_back(fmt::format(
            "llama.cpp has the opposite ignore_merges for this splitting, so these words get other ids: {}.",
            listSome(pieces)));
    }
}

/// A token scores by its first merge. That is the same algorithm only if every two tokens that make up a third are
/// listed as a merge, which holds for what transformers made of a SentencePiece model. Returns a pair that is not.
std::optional<Merge> scoreByMerges(const std::vector<Merge>& merges, LlamaVocabulary& vocabulary) {
    std::unordered_map<std::string_view, LlamaVocabulary::Entry*> byPiece;
    for (LlamaVocabulary::Entry& entry : vocabulary.entries) {
        byPiece[entry.piece] = &entry;
    }
    std::unordered_set<std::string> listed;
    for (size_t rank = 0; rank < merges.size(); ++rank) {
        const auto [left, right] = merges[rank];
        listed.insert(fmt::format("{} {}", left, right));
        if (const auto made = byPiece.find(fmt::format("{}{}", left, right)); made != byPiece.end()) {
            made->second->score = std::max(made->second->score, -static_cast<float>(rank));
        }
    }
    const auto isNormal = [&](std::string_view piece) {
        const auto found = byPiece.find(piece);
        return found != byPiece.end() && found->second->type == LlamaVocabulary::Type::Normal;
    };
    for (const LlamaVocabulary::Entry& entry : vocabulary.entries) {
        const std::string_view piece = entry.piece;
        for (size_t cut = 1; cut < piece.size() && entry.type == LlamaVocabulary::Type::Normal; ++cut) {
            const Merge pair{piece.substr(0, cut), piece.substr(cut)};
            if (isNormal(pair.first) && isNormal(pair.second) &&
                !listed.contains(fmt::format("{} {}", pair.first, pair.second))) {
                return pair;
            }
        }
    }
    return std::nullopt;
}

bool isRunOfLineFeeds(std::string_view piece) {
    return piece.find_first_not_of('\n') == std::string_view::npos;
}

/// With that kind llama.cpp adds no space, cuts a text around its line feeds, and takes a run of them whole.
bool fitsMergesKind(const Job& job, const std::vector<Merge>& merges, const LlamaVocabulary& vocabulary) {
    const auto crossesLines = [](const Merge& merge) {
        return merge.first.ends_with('\n') != merge.second.starts_with('\n');
    };
    return !vocabulary.addsSpace && std::ranges::none_of(merges, crossesLines) &&
           unreachableTokens(job, merges, vocabulary, isRunOfLineFeeds).empty();
}

} // namespace

void applyMerges(const Job& job, const std::vector<Merge>& merges, bool prefersMerges, LlamaVocabulary& vocabulary) {
    if (vocabulary.kind == LlamaVocabulary::Kind::ByteLevel) {
        requireSameWords(job, merges, vocabulary);
    } else if (prefersMerges && fitsMergesKind(job, merges, vocabulary)) {
        vocabulary.kind = LlamaVocabulary::Kind::Merges;
    } else if (const std::optional<Merge> unlisted = scoreByMerges(merges, vocabulary)) {
        // That kind starts every text with a token.
        if (!vocabulary.first || !fitsMergesKind(job, merges, vocabulary)) {
            refuseTokenizer(vocabulary.source, "llama.cpp would join '{}' and '{}', which its merges do not",
                            unlisted->first, unlisted->second);
        }
        vocabulary.kind = LlamaVocabulary::Kind::Merges;
    } else {
        return;
    }
    vocabulary.merges.reserve(merges.size());
    for (const auto& [left, right] : merges) {
        vocabulary.merges.emplace_back(left).append(" ").append(right);
    }
}

} // namespace ws
