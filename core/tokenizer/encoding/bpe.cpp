#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "tokenizer/encoding/word_model.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace ws {
namespace {

struct Join {
    float rank; ///< The lowest goes first
    int32_t id;
};

/// The tokens of a word as they are joined. Each is known by the position of its first character.
class SymbolList {
public:
    /// `joinOf(left, right, end)` tells what two neighbours make; the second reaches to `end`.
    template <typename JoinOf>
    void joinAll(const Job& job, std::vector<int32_t>& ids, const JoinOf& joinOf) {
        const auto count = static_cast<uint32_t>(ids.size());
        const auto propose = [&](uint32_t left) {
            const uint32_t right = left < count ? links_[left].next : count;
            if (const std::optional<Join> join =
                    right < count ? joinOf(left, right, links_[right].next) : std::nullopt) {
                queue_.push_back({join->rank, left, links_[right].next, join->id});
                std::ranges::push_heap(queue_, comesLater);
            }
        };
        links_.resize(count);
        for (uint32_t at = 0; at < count; ++at) {
            links_[at] = {at - 1, at + 1};
        }
        for (uint32_t at = 0; at < count; ++at) {
            job.throwIfCancelled();
            propose(at);
        }
        while (!queue_.empty()) {
            job.throwIfCancelled();
            std::ranges::pop_heap(queue_, comesLater);
            const Candidate best = queue_.back();
            queue_.pop_back();
            const uint32_t right = links_[best.left].next;
            if (right >= count || links_[right].next != best.end) {
                continue; // One of the two was joined to another since.
            }
            ids[best.left] = best.id;
            links_[best.left].next = best.end;
            links_[right].next = UINT32_MAX;
            if (best.end < count) {
                links_[best.end].previous = best.left;
            }
            propose(links_[best.left].previous);
            propose(best.left);
        }
    }

    uint32_t next(uint32_t at) const { return links_[at].next; }

private:
    struct Link {
        uint32_t previous;
        uint32_t next;
    };

    struct Candidate {
        float rank;
        uint32_t left;
        uint32_t end;
        int32_t id;
    };

    static constexpr auto comesLater = [](const Candidate& a, const Candidate& b) {
        return a.rank > b.rank || (a.rank == b.rank && a.left > b.left);
    };

    std::vector<Link> links_;
    std::vector<Candidate> queue_;
};

/// Nothing is ever joined across two characters that no token has side by side. Cutting a long word there changes no
/// id, and keeps the queue small.
class SafeCuts {
public:
    explicit SafeCuts(const PieceIds& ids) {
        for (const auto& [piece, id] : ids) {
            std::string_view previous;
            for (size_t at = 0; at < piece.size(); at += previous.size()) {
                const std::string_view character = characterAt(piece, at);
                if (at > 0) {
                    isJoined_[slotOf(previous, character)] = true;
                }
                previous = character;
            }
        }
    }

    template <typename Visit>
    void forEachPart(std::string_view word, const PieceIds& ids, const Visit& visit) const {
        constexpr size_t shortestPart = 32;
        size_t start = 0;
        std::string_view previous;
        for (size_t at = 0; at < word.size() && word.size() > shortestPart; at += previous.size()) {
            const std::string_view character = characterAt(word, at);
            // An unknown character becomes other tokens, which may be merged or fused, so no cut is made beside one.
            if (at - start >= shortestPart && !isJoined_[slotOf(previous, character)] &&
                ids.find(previous) != noToken && ids.find(character) != noToken) {
                visit(word.substr(start, at - start));
                start = at;
            }
            previous = character;
        }
        visit(word.substr(start));
    }

private:
    static constexpr unsigned slotBits = 20;

    /// A hash collision only prevents a cut, and changes no id.
    static size_t slotOf(std::string_view left, std::string_view right) {
        return (uint64_t{codePointOf(left)} << 32 | codePointOf(right)) * 0x9E3779B97F4A7C15 >> (64 - slotBits);
    }

    std::vector<bool> isJoined_ = std::vector<bool>(size_t{1} << slotBits);
};

bool appendWhole(const PieceIds& pieces, std::string_view word, std::vector<int32_t>& ids) {
    const int32_t id = pieces.find(word);
    if (id != noToken) {
        ids.push_back(id);
    }
    return id != noToken;
}

class BpeByMerges {
public:
    BpeByMerges(MergeList list, const std::filesystem::path& source) : list_(std::move(list)), cuts_(list_.ids) {
        joins_.reserve(list_.merges.size());
        std::string joined;
        for (size_t rank = 0; rank < list_.merges.size(); ++rank) {
            const auto [left, right] = list_.merges[rank];
            const auto idOf = [&](std::string_view piece) {
                constexpr size_t longestShown = 60;
                const int32_t id = list_.ids.find(piece);
                if (id == noToken) {
                    failDamaged(source, "merge {} needs the token '{}', which the vocabulary lacks", rank + 1,
                                asUtf8(piece.substr(0, longestShown)));
                }
                return id;
            };
            const uint64_t pair = pairOf(idOf(left), idOf(right));
            const Join join{static_cast<float>(rank), idOf(joined.assign(left).append(right))};
            joins_[pair] = join;
        }
        list_.merges = {};
    }

    void operator()(const Job& job, std::string_view word, std::vector<int32_t>& ids) const {
        if (list_.ignoresMerges && appendWhole(list_.ids, word, ids)) {
            return;
        }
        SymbolList merged;
        std::vector<int32_t> symbols;
        cuts_.forEachPart(word, list_.ids, [&](std::string_view part) {
            spell(part, symbols);
            merged.joinAll(job, symbols, [&](uint32_t left, uint32_t right, uint32_t /*end*/) {
                const auto found = joins_.find(pairOf(symbols[left], symbols[right]));
                return found == joins_.end() ? std::nullopt : std::optional(found->second);
            });
            for (uint32_t at = 0; at < symbols.size(); at = merged.next(at)) {
                if (symbols[at] != noToken) {
                    ids.push_back(symbols[at]);
                }
            }
        });
    }

private:
    static uint64_t pairOf(int32_t left, int32_t right) {
        return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
    }

    /// As in tokenizers, an unknown token is emitted only at the next known character, so byte tokens may precede it.
    void spell(std::string_view word, std::vector<int32_t>& symbols) const {
        const Fallback& fallback = list_.fallback;
        symbols.clear();
        symbols.reserve(word.size());
        bool isUnknownDue = false;
        const auto settle = [&] {
            if (std::exchange(isUnknownDue, false)) {
                symbols.push_back(fallback.unknown);
            }
        };
        for (size_t at = 0; at < word.size();) {
            const std::string_view character = characterAt(word, at);
            at += character.size();
            if (const int32_t id = list_.ids.find(character); id != noToken || list_.followsLlamaCpp) {
                settle();
                symbols.push_back(id);
            } else if (fallback.isUnknownMissing) {
                fallback.append(character, symbols);
            } else if (!fallback.appendBytes(character, symbols) && fallback.unknown != noToken) {
                if (!fallback.fusesUnknown) {
                    settle();
                }
                isUnknownDue = true;
            }
        }
        settle();
    }

    MergeList list_;
    SafeCuts cuts_;
    std::unordered_map<uint64_t, Join> joins_;
};

class BpeByScores {
public:
    BpeByScores(ScoredPieces pieces, bool takesWholeWords)
        : pieces_(std::move(pieces)), cuts_(pieces_.ids), takesWholeWords_(takesWholeWords) {}

    void operator()(const Job& job, std::string_view word, std::vector<int32_t>& ids) const {
        if (takesWholeWords_ && appendWhole(pieces_.ids, word, ids)) {
            return;
        }
        SymbolList merged;
        std::vector<int32_t> symbols;
        std::vector<uint32_t> starts;
        cuts_.forEachPart(word, pieces_.ids, [&](std::string_view part) {
            symbols.clear();
            starts.assign(1, 0);
            while (starts.back() < part.size()) {
                const std::string_view character = characterAt(part, starts.back());
                symbols.push_back(pieces_.ids.find(character));
                starts.push_back(starts.back() + static_cast<uint32_t>(character.size()));
            }
            merged.joinAll(job, symbols, [&](uint32_t left, uint32_t /*right*/, uint32_t end) {
                const int32_t id = pieces_.ids.find(part.substr(starts[left], starts[end] - starts[left]));
                return id == noToken ? std::nullopt : std::optional(Join{-pieces_.scores[static_cast<size_t>(id)], id});
            });
            for (uint32_t at = 0; at < symbols.size(); at = merged.next(at)) {
                if (symbols[at] != noToken) {
                    ids.push_back(symbols[at]);
                } else {
                    pieces_.fallback.append(characterAt(part, starts[at]), ids);
                }
            }
        });
    }

private:
    ScoredPieces pieces_;
    SafeCuts cuts_;
    bool takesWholeWords_;
};

} // namespace

WordModel bpeByMerges(MergeList list, const std::filesystem::path& source) {
    return BpeByMerges(std::move(list), source);
}

WordModel bpeByScores(ScoredPieces pieces, bool takesWholeWords) {
    return BpeByScores(std::move(pieces), takesWholeWords);
}

} // namespace ws
