#pragma once

// Two ways to find a token by its piece.

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ws {

inline constexpr int32_t noToken = -1;

/// By the whole piece.
class PieceIds {
public:
    void set(std::string_view piece, int32_t id) { ids_.insert_or_assign(std::string(piece), id); }
    void reserve(size_t count) { ids_.reserve(count); }

    int32_t find(std::string_view piece) const {
        const auto found = ids_.find(piece);
        return found == ids_.end() ? noToken : found->second;
    }

    size_t size() const { return ids_.size(); }
    auto begin() const { return ids_.begin(); }
    auto end() const { return ids_.end(); }

private:
    struct Hash : std::hash<std::string_view> {
        using is_transparent = void; // NOLINT(readability-identifier-naming)
    };

    std::unordered_map<std::string, int32_t, Hash, std::equal_to<>> ids_;
};

/// By the start of a text.
class PieceTrie {
public:
    struct Match {
        size_t length = 0;
        int32_t value = noToken;
    };

    /// An empty piece is never found.
    void set(std::string_view piece, int32_t value) {
        if (piece.empty()) {
            return;
        }
        firstBytes_.set(static_cast<uint8_t>(piece[0]));
        size_t node = 0;
        for (const char byte : piece) {
            node = children_.try_emplace(edge(node, byte), values_.size()).first->second;
            values_.resize(std::max(values_.size(), node + 1), noToken);
        }
        values_[node] = value;
    }

    /// The shortest comes first.
    template <typename Visit>
    void forEachPrefix(std::string_view text, const Visit& visit) const {
        if (text.empty() || !firstBytes_[static_cast<uint8_t>(text[0])]) {
            return;
        }
        size_t node = 0;
        for (size_t length = 1; length <= text.size(); ++length) {
            const auto child = children_.find(edge(node, text[length - 1]));
            if (child == children_.end()) {
                return;
            }
            node = child->second;
            if (values_[node] != noToken) {
                visit(Match{length, values_[node]});
            }
        }
    }

    /// Its length is 0 if there is none.
    Match longestPrefix(std::string_view text) const {
        Match longest;
        forEachPrefix(text, [&](const Match& match) { longest = match; });
        return longest;
    }

private:
    static size_t edge(size_t node, char byte) { return node << 8 | static_cast<uint8_t>(byte); }

    std::bitset<256> firstBytes_;
    std::unordered_map<size_t, size_t> children_;
    std::vector<int32_t> values_ = std::vector<int32_t>(1, noToken);
};

} // namespace ws
