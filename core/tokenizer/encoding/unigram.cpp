#include "tokenizer/encoding/word_model.h"
#include "tokenizer/utf8.h"

#include <cmath>

namespace ws {
namespace {

/// Sums are in float and are restarted as SentencePiece's are, since their rounding decides between close paths.
class Unigram {
public:
    Unigram(ScoredPieces pieces, float unknownScore)
        : scores_(std::move(pieces.scores)), fallback_(std::move(pieces.fallback)), unknownScore_(unknownScore) {
        for (const auto& [piece, id] : pieces.ids) {
            trie_.set(piece, id);
        }
    }

    void operator()(const Job& job, std::string_view text, std::vector<int32_t>& ids) const {
        const std::vector<Path> paths = bestPaths(job, text);
        std::vector<size_t> ends;
        for (size_t end = text.size(); end > 0; end -= paths[end].length) {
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

private:
    /// The best way to reach a position, by its last token.
    struct Path {
        float score = 0;
        int32_t id = noToken;
        uint32_t length = 0;
    };

    std::vector<Path> bestPaths(const Job& job, std::string_view text) const {
        constexpr float largestSum = 100'000;
        std::vector<Path> paths(text.size() + 1);
        size_t reached = 0;
        for (size_t at = 0; at < text.size();) {
            job.throwIfCancelled();
            if (const float sum = paths[at].score; std::abs(sum) > largestSum) {
                for (size_t later = at; later <= reached; ++later) {
                    paths[later].score -= sum;
                }
            }
            const auto offer = [&](size_t length, int32_t id, float score) {
                Path& best = paths[at + length];
                if (const float sum = paths[at].score + score; best.length == 0 || sum > best.score) {
                    best = {sum, id, static_cast<uint32_t>(length)};
                }
                reached = std::max(reached, at + length);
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
            at += length;
        }
        return paths;
    }

    PieceTrie trie_;
    std::vector<float> scores_;
    Fallback fallback_;
    float unknownScore_;
};

} // namespace

WordModel unigram(ScoredPieces pieces, float unknownScore) {
    return Unigram(std::move(pieces), unknownScore);
}

} // namespace ws
