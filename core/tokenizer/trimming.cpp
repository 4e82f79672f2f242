#include "tokenizer/trimming.h"

#include "architecture/refusal.h"
#include "base/text.h"
#include "base/unicode.h"
#include "formats/side_files.h"

namespace ws {
namespace {

using PiecePair = std::pair<std::string, std::string>;

/// The `model` of a tokenizer.json, which a tokenizer has already been made of.
class TrimmedModel {
public:
    explicit TrimmedModel(SortedJson& model) : model_(model), isList_(model["vocab"].is_array()) {
        int64_t position = 0;
        for (const auto& [piece, value] : model["vocab"].items()) {
            ids_.emplace(isList_ ? value.at(0).get<std::string>() : piece, isList_ ? position++ : value.get<int64_t>());
        }
        for (const SortedJson& merge : model.value("merges", SortedJson::array())) {
            ranks_.emplace(partsOf(merge), ranks_.size());
        }
        if (!asText(member(model, "end_of_word_suffix")).empty() || (!ranks_.empty() && !prefix().empty())) {
            refuse("its merges mark the parts of words, which is not implemented");
        }
    }

    void addWhatIsNeeded(std::set<int64_t>& kept) const {
        const bool hasBytes = isTrue(member(model_, "byte_fallback"));
        const std::string unknown = asText(member(model_, "unk_token"));
        const std::string inner = prefix();
        const std::set<int64_t> wanted = kept;
        for (const auto& [piece, id] : ids_) {
            const bool isCharacter = characterCount(std::string_view(piece).substr(
                                         piece.starts_with(inner) && piece != inner ? inner.size() : 0)) == 1;
            const bool spells =
                hasBytes ? piece == "▁" || (piece.size() == 6 && piece.starts_with("<0x")) : isCharacter;
            if (spells || piece == unknown || asSize(member(model_, "unk_id")) == id) {
                kept.insert(id);
            } else if (wanted.contains(id) && !ranks_.empty()) {
                addMergePath(piece, kept);
            }
        }
    }

    void keepOnly(const std::map<int64_t, int64_t>& newIds) {
        const auto stays = [&](const std::string& piece) {
            return ids_.contains(piece) && newIds.contains(ids_.at(piece));
        };
        SortedJson vocabulary = isList_ ? SortedJson::array() : SortedJson::object();
        for (int64_t position = 0; const auto& [piece, value] : model_["vocab"].items()) {
            if (isList_ && newIds.contains(position++)) {
                vocabulary.push_back(value);
            } else if (!isList_ && stays(piece)) {
                vocabulary[piece] = newIds.at(ids_.at(piece));
            }
        }
        model_["vocab"] = std::move(vocabulary);
        if (!ranks_.empty()) {
            std::erase_if(model_["merges"].get_ref<SortedJson::array_t&>(), [&](const SortedJson& merge) {
                const auto [left, right] = partsOf(merge);
                return !stays(left) || !stays(right) || !stays(left + right);
            });
        }
    }

private:
    static PiecePair partsOf(const SortedJson& merge) {
        if (merge.is_array()) {
            return {merge.at(0), merge.at(1)};
        }
        const std::string text = merge;
        const size_t space = text.find(' ', 1);
        return {text.substr(0, space), text.substr(space + 1)};
    }

    std::string prefix() const { return asText(member(model_, "continuing_subword_prefix")); }

    /// A token is formed by the same merges alone as within a word.
    void addMergePath(const std::string& piece, std::set<int64_t>& kept) const {
        std::vector<std::string> symbols;
        for (size_t at = 0; at < piece.size(); at += symbols.back().size()) {
            symbols.emplace_back(characterAt(piece, at));
        }
        while (true) {
            std::pair best{SIZE_MAX, size_t{0}};
            for (size_t index = 0; index < symbols.size(); ++index) {
                if (const auto own = ids_.find(symbols[index]); own != ids_.end()) {
                    kept.insert(own->second);
                }
                if (const auto merge = index > 0 ? ranks_.find({symbols[index - 1], symbols[index]}) : ranks_.end();
                    merge != ranks_.end()) {
                    best = std::min(best, {merge->second, index});
                }
            }
            if (best.second == 0) {
                return;
            }
            symbols[best.second - 1] += symbols[best.second];
            symbols.erase(symbols.begin() + static_cast<ptrdiff_t>(best.second));
        }
    }

    SortedJson& model_;
    bool isList_;
    std::unordered_map<std::string, int64_t> ids_;
    std::map<PiecePair, size_t> ranks_;
};

/// Calls `visit` with each id that a tokenizer.json has outside its vocabulary.
void forEachStatedId(SortedJson& value, bool isId, const std::function<void(SortedJson&)>& visit) {
    if (value.is_structured()) {
        for (const auto& [key, item] : value.items()) {
            if (key != "vocab" && key != "merges") {
                forEachStatedId(item, isId || isOneOf(key, {"id", "ids", "cls", "sep", "pad_id", "unk_id"}), visit);
            }
        }
    } else if (isId && asSize(&value)) {
        visit(value);
    }
}

void renumberAddedTokens(Container& container, const std::map<int64_t, int64_t>& newIds) {
    const auto file = container.sideFiles.find("tokenizer_config.json");
    Json config = file != container.sideFiles.end()
                      ? parseJsonObject<Json>(contentsOf(file->second), file->second.source)
                      : Json::object();
    if (const Json* added = member(config, "added_tokens_decoder"); added != nullptr && added->is_object()) {
        Json renumbered = Json::object();
        for (const auto& [id, token] : added->items()) {
            if (const auto found = newIds.find(parseSize(id).value_or(-1)); found != newIds.end()) {
                renumbered[std::to_string(found->second)] = token;
            }
        }
        config["added_tokens_decoder"] = std::move(renumbered);
        file->second.text = jsonText(config);
    }
}

} // namespace

std::vector<int64_t> trimTokenizer(Container& container, std::set<int64_t> needed, int64_t rows, int64_t multiple) {
    const auto file = container.sideFiles.find("tokenizer.json");
    if (file == container.sideFiles.end()) {
        refuse("it has no tokenizer.json, which transformers' save_pretrained writes");
    }
    auto document = parseJsonObject<SortedJson>(contentsOf(file->second), file->second.source);
    TrimmedModel model(document["model"]);
    model.addWhatIsNeeded(needed);
    forEachStatedId(document, false, [&](SortedJson& id) { needed.insert(id.get<int64_t>()); });
    // Added tokens without a row stay without one.
    std::vector<int64_t> ids(needed.begin(), needed.lower_bound(rows));
    for (int64_t id = 0; id < rows && std::ssize(ids) % multiple != 0; ++id) {
        if (needed.insert(id).second) {
            ids.push_back(id);
        }
    }
    std::ranges::sort(ids);
    std::map<int64_t, int64_t> newIds;
    for (const int64_t id : needed) {
        newIds.emplace(id, std::ssize(newIds));
    }
    model.keepOnly(newIds);
    forEachStatedId(document, false, [&](SortedJson& id) { id = newIds.at(id.get<int64_t>()); });
    file->second.text = document.dump();
    renumberAddedTokens(container, newIds);
    // These hold the old vocabulary.
    std::erase_if(container.sideFiles, [](const auto& entry) {
        return entry.first.ends_with(".model") || entry.first.ends_with(".tiktoken") ||
               isOneOf(entry.first, {"vocab.json", "vocab.txt", "merges.txt", "added_tokens.json", "tekken.json"});
    });
    return ids;
}

} // namespace ws
