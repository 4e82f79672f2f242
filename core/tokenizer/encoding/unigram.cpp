#include "base/unicode.h"
#include "tokenizer/encoding/word_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ws {
namespace {

/// Sums have the library's type and are restarted as SentencePiece's are, since their rounding decides between close
/// paths.
template <typename Score>
class Unigram {
public:
    Unigram(const PieceIds& ids, std::vector<Score> scores, Fallback fallback, Score unknownScore)
        : scores_(std::move(scores)), fallback_(std::move(fallback)), unknownScore_(unknownScore) {
        for (const auto& [piece, id] : ids) {
            trie_.set(piece, id);
        }
    }

    /// Tokens are emitted wherever all paths meet, so memory does not grow with the text.
    void operator()(const Job& job, std::string_view text, std::vector<int32_t>& ids) const {
        constexpr Score largestSum = 100'000;
        std::vector<Path> paths(1); // By position in what is left of `text`
        for (size_t at = 0; at < text.size();) {
            job.throwIfCancelled();
            if (const Score sum = paths[at].score; std::abs(sum) > largestSum) {
                for (size_t later = at; later < paths.size(); ++later) {
                    paths[later].score -= sum;
                }
            }
            at += extendPaths(text, at, paths);
            if (at + 1 == paths.size()) {
                appendBestPath(text, paths, ids);
                paths.erase(paths.begin(), paths.end() - 1);
                text.remove_prefix(std::exchange(at, 0));
            }
        }
    }

private:
    /// The best way to reach a position, by its last token.
    struct Path {
        Score score = 0;
        int32_t id = noToken;
        uint32_t length = 0;
    };

    /// Tries every token that starts at `at`, and returns the length of the character there.
    size_t extendPaths(std::string_view text, size_t at, std::vector<Path>& paths) const {
        const auto offer = [&](size_t length, int32_t id, Score score) {
            paths.resize(std::max(paths.size(), at + length + 1));
            Path& best = paths[at + length];
            if (const Score sum = paths[at].score + score; best.length == 0 || sum > best.score) {
                best = {sum, id, static_cast<uint32_t>(length)};
            }
        };
        const size_t length = characterAt(text, at).size();
        bool isKnown = false;
        trie_.forEachPrefix(text.substr(at), [&](const PieceTrie::Match& match) {
            offer(match.length, match.value, scores_[static_cast<size_t>(match.value)]);
            isKnown = isKnown || match.length == length;
        });
        if (!isKnown) {
            offer(length, noToken, unknownScore_);
        }
        return length;
    }

    void appendBestPath(std::string_view text, const std::vector<Path>& paths, std::vector<int32_t>& ids) const {
        std::vector<size_t> ends;
        for (size_t end = paths.size() - 1; end > 0; end -= paths[end].length) {
            ends.push_back(end);
        }
        std::ranges::reverse(ends);
        for (const size_t end : ends) {
            const Path& path = paths[end];
            if (path.id != noToken) {
                ids.push_back(path.id);
            } else {
                fallback_.append(text.substr(end - path.length, path.length), ids);
            }
        }
    }

    PieceTrie trie_;
    std::vector<Score> scores_;
    Fallback fallback_;
    Score unknownScore_;
};

} // namespace

WordModel unigram(ScoredPieces pieces, float unknownScore) {
    return Unigram<float>(pieces.ids, std::move(pieces.scores), std::move(pieces.fallback), unknownScore);
}

WordModel unigramByWord(const PieceIds& ids, std::vector<double> scores, Fallback fallback) {
    constexpr double unknownPenalty = 10;
    const double unknownScore = std::ranges::min(scores) - unknownPenalty;
    return [model = Unigram<double>(ids, std::move(scores), std::move(fallback), unknownScore)](
               const Job& job, std::string_view word, std::vector<int32_t>& out) {
        std::vector<int32_t> own;
        model(job, word, own);
        out.insert(out.end(), own.begin(), own.end());
    };
}

} // namespace ws
