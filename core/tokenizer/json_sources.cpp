#include "base/error.h"
#include "base/fast_json.h"
#include "formats/refusals.h"
#include "tokenizer/sources.h"

#include <set>

namespace ws {
namespace {

using Element = simdjson::dom::element;
using Found = simdjson::simdjson_result<Element>;

template <typename Value>
Value valueOr(const Found& found, Value fallback) {
    Value value{};
    return found.get(value) == simdjson::SUCCESS ? value : fallback;
}

std::string_view textIn(const Found& found) {
    return valueOr<std::string_view>(found, "");
}

int64_t idOf(const Found& found, std::string_view piece, const fs::path& path) {
    constexpr size_t longestShown = 60;
    const auto id = valueOr<int64_t>(found, -1);
    if (id < 0) {
        failDamaged(path, "the token '{}' has no valid id", asUtf8(piece.substr(0, longestShown)));
    }
    return id;
}

/// Decoders and pre-tokenizers are one step, or a sequence of them.
bool hasStep(const Found& step, std::string_view type) {
    for (const char* key : {"decoders", "pretokenizers"}) {
        if (simdjson::dom::array steps; step[key].get(steps) == simdjson::SUCCESS) {
            for (Element inner : steps) {
                if (hasStep(Found(Element(inner)), type)) {
                    return true;
                }
            }
        }
    }
    return textIn(step["type"]) == type;
}

std::vector<Token> tokensByPiece(simdjson::dom::object ids, const Spelling& spelling, const fs::path& path) {
    std::vector<Token> tokens;
    for (const auto [piece, id] : ids) {
        appendToken(tokens, spelledToken(idOf(Found(Element(id)), piece, path), piece, spelling), path);
    }
    return tokens;
}

/// Unigram lists pairs of a piece and its score.
std::vector<Token> tokensByPosition(simdjson::dom::array pairs, const Spelling& spelling, const fs::path& path) {
    std::vector<Token> tokens;
    for (const Element pair : pairs) {
        std::string_view piece;
        if (pair.at(0).get(piece) != simdjson::SUCCESS) {
            failDamaged(path, "token {} has no text", tokens.size());
        }
        appendToken(tokens, spelledToken(std::ssize(tokens), piece, spelling), path);
    }
    return tokens;
}

Token addedToken(int64_t id, std::string_view piece, bool isSpecial) {
    return typedToken(id, piece, isSpecial ? 3 : 4, {});
}

/// The special tokens that the configs name, as text or as an object with its `content`.
struct NamedTokens {
    std::set<std::string> special;
    std::string unknown;

    void add(std::string_view key, Element value) {
        if (simdjson::dom::array list; key.ends_with("special_tokens") && value.get(list) == simdjson::SUCCESS) {
            for (const Element item : list) {
                add("listed_token", item);
            }
        } else if (key.ends_with("_token")) {
            const std::string piece(textIn(value.is_string() ? Found(Element(value)) : value["content"]));
            if (key == "unk_token") {
                unknown = piece;
            } else if (!piece.empty()) {
                special.insert(piece);
            }
        }
    }
};

void readConfig(const SideFile& file, NamedTokens& named, std::vector<Token>& tokens) {
    const FastJson config(contentsOf(file), file.source);
    for (const auto [key, value] : config.root()) {
        named.add(key, value);
    }
    if (simdjson::dom::object added; config.root()["added_tokens_decoder"].get(added) == simdjson::SUCCESS) {
        for (const auto [key, token] : added) {
            if (const std::optional<int64_t> id = parseSize(key)) {
                appendToken(tokens, addedToken(*id, textIn(token["content"]), valueOr(token["special"], false)),
                            file.source);
            }
        }
    }
}

} // namespace

std::vector<Token> readTokenizerJson(std::string text, const fs::path& path) {
    const FastJson document(std::move(text), path);
    const simdjson::dom::object root = document.root();
    const Found model = root["model"];
    const Spelling spelling{hasStep(root["decoder"], "ByteLevel") || hasStep(root["pre_tokenizer"], "ByteLevel"),
                            valueOr(model["byte_fallback"], false) || hasStep(root["decoder"], "ByteFallback"),
                            std::string(textIn(model["continuing_subword_prefix"])),
                            std::string(textIn(model["end_of_word_suffix"]))};
    std::vector<Token> tokens;
    if (simdjson::dom::object ids; model["vocab"].get(ids) == simdjson::SUCCESS) {
        tokens = tokensByPiece(ids, spelling, path);
    } else if (simdjson::dom::array pairs; model["vocab"].get(pairs) == simdjson::SUCCESS) {
        tokens = tokensByPosition(pairs, spelling, path);
    } else {
        failUnusableTokenizer(path, "it has no model.vocab");
    }
    if (simdjson::dom::array added; root["added_tokens"].get(added) == simdjson::SUCCESS) {
        for (const Element token : added) {
            const std::string_view piece = textIn(token["content"]);
            appendToken(tokens, addedToken(idOf(token["id"], piece, path), piece, valueOr(token["special"], false)),
                        path);
        }
    }
    const std::string_view unknownPiece = textIn(model["unk_token"]);
    const auto unknownId = valueOr<int64_t>(model["unk_id"], -1);
    for (Token& token : tokens) {
        if (token.id == unknownId || (!unknownPiece.empty() && token.piece == unknownPiece)) {
            token.kind = token_kind::unknown;
        }
    }
    return tokens;
}

std::vector<Token> readVocabJson(std::string text, const fs::path& path) {
    const FastJson document(std::move(text), path);
    // The file does not say whether it is byte-level, but only such vocabularies write a space as "Ġ".
    Spelling spelling;
    for (const auto [piece, id] : document.root()) {
        if (id.is_object()) {
            failAt(path, "it holds a vocabulary for each of several languages; save the tokenizer for one of them.");
        }
        spelling.isByteLevel = spelling.isByteLevel || piece.starts_with("Ġ");
        if (piece == "the</w>") {
            spelling.wordEnd = "</w>";
        }
    }
    return tokensByPiece(document.root(), spelling, path);
}

void applyTokenizerConfigs(const Container& container, std::vector<Token>& tokens) {
    if (const SideFile* file = sideFile(container, "added_tokens.json")) {
        const fs::path& path = file->source;
        const FastJson added(contentsOf(*file), path);
        for (const auto [piece, id] : added.root()) {
            appendToken(tokens, addedToken(idOf(Found(Element(id)), piece, path), piece, false), path);
        }
    }
    NamedTokens named;
    for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"}) {
        if (const SideFile* file = sideFile(container, name)) {
            readConfig(*file, named, tokens);
        }
    }
    // GPT-2 uses one token for unknown characters and for the end of a text. It is listed as special.
    for (Token& token : tokens) {
        if (named.special.contains(token.piece)) {
            token.kind = token_kind::special;
        } else if (!named.unknown.empty() && token.piece == named.unknown) {
            token.kind = token_kind::unknown;
        }
    }
}

} // namespace ws
