#include "tokenizer/tokenizer_json_writer.h"

#include "base/json.h"
#include "base/text.h"
#include "tokenizer/spaces.h"

#include <fmt/format.h>

namespace ws {
namespace {

Json byteLevelStep() {
    return {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}};
}

Json replaceStep(std::string_view part, std::string_view replacement) {
    return {{"type", "Replace"}, {"pattern", {{"String", part}}}, {"content", replacement}};
}

Json sequenceOf(const char* listKey, Json steps) {
    return {{"type", "Sequence"}, {listKey, std::move(steps)}};
}

void setByteLevelStages(const TokenizerDescription& description, Json& stages) {
    Json splitters = Json::array();
    for (const std::string_view pattern : description.patterns) {
        splitters.push_back(
            {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}, {"invert", false}});
    }
    splitters.push_back(byteLevelStep());
    stages["pre_tokenizer"] = sequenceOf("pretokenizers", std::move(splitters));
    stages["decoder"] = byteLevelStep();
}

/// A normalizer runs on each stretch between added tokens, so each gets its space, as in llama.cpp.
void setSentencePieceStages(const TokenizerDescription& description, Json& stages) {
    Json normalizers = Json::array({replaceStep(" ", spaceMark)});
    Json decoders = Json::array({replaceStep(spaceMark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}});
    if (description.addsSpace) {
        normalizers.insert(normalizers.begin(), Json{{"type", "Prepend"}, {"prepend", spaceMark}});
        decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
    }
    stages["normalizer"] = sequenceOf("normalizers", std::move(normalizers));
    stages["decoder"] = sequenceOf("decoders", std::move(decoders));
}

void setWordPieceStages(const TokenizerDescription& description, Json& stages) {
    stages["normalizer"] = {{"type", "BertNormalizer"},
                            {"clean_text", true},
                            {"handle_chinese_chars", true},
                            {"strip_accents", nullptr},
                            {"lowercase", true}};
    stages["pre_tokenizer"] = {{"type", "BertPreTokenizer"}};
    stages["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
    stages["model"] = {{"type", "WordPiece"},
                       {"unk_token", description.piece(description.unknown)},
                       {"continuing_subword_prefix", "##"},
                       {"max_input_chars_per_word", 100}};
}

void setBpeStages(const TokenizerDescription& description, Json& stages) {
    const bool isByteLevel = !description.patterns.empty();
    (isByteLevel ? setByteLevelStages : setSentencePieceStages)(description, stages);
    const bool hasUnknown = description.unknown != noToken && !isByteLevel;
    stages["model"] = {{"type", "BPE"},
                       {"unk_token", hasUnknown ? Json(description.piece(description.unknown)) : Json()},
                       {"fuse_unk", !isByteLevel},
                       {"byte_fallback", !isByteLevel},
                       {"ignore_merges", description.ignoresMerges}};
}

Json templateStep(const TokenizerDescription& description) {
    Json tokens = Json::object();
    const auto appendText = [&](Json items, const char* name, int type) {
        const auto appendTokens = [&](const std::vector<int32_t>& ids) {
            for (const int32_t id : ids) {
                const std::string& piece = description.piece(id);
                items.push_back({{"SpecialToken", {{"id", piece}, {"type_id", type}}}});
                tokens[piece] = {{"id", piece}, {"ids", Json::array({id})}, {"tokens", Json::array({piece})}};
            }
        };
        if (type == 0 || !description.isWordPiece) {
            appendTokens(description.before);
        }
        items.push_back({{"Sequence", {{"id", name}, {"type_id", type}}}});
        appendTokens(description.after);
        return items;
    };
    const Json single = appendText(Json::array(), "A", 0);
    const Json pair = appendText(single, "B", 1);
    return {{"type", "TemplateProcessing"}, {"single", single}, {"pair", pair}, {"special_tokens", tokens}};
}

Json addedTokenList(const TokenizerDescription& description) {
    Json list = Json::array();
    for (const AddedToken& token : description.added) {
        list.push_back({{"id", token.id},
                        {"content", token.content},
                        {"single_word", token.isSingleWord},
                        {"lstrip", token.stripsLeft},
                        {"rstrip", token.stripsRight},
                        {"normalized", false},
                        {"special", !description.notSpecial.contains(token.id)}});
    }
    return list;
}

} // namespace

std::vector<TokenizerDescription::Pair> mergesByScore(const Job& job, const std::vector<std::string>& pieces,
                                                      const std::vector<float>& scores) {
    struct Cut {
        size_t id;
        size_t leftLength;
    };
    const size_t count = std::min(pieces.size(), scores.size());
    PieceTrie ids;
    for (size_t id = 0; id < count; ++id) {
        ids.set(pieces[id], static_cast<int32_t>(id));
    }
    std::vector<Cut> cuts;
    for (size_t id = 0; id < count; ++id) {
        const std::string_view piece = pieces[id];
        // Spaces are marked before any merge, so a piece that has one is never made.
        if (contains(piece, " ")) {
            continue;
        }
        ids.forEachPrefix(piece.substr(0, piece.size() - 1), [&](const PieceTrie::Match& left) {
            job.throwIfCancelled();
            if (left.length + ids.longestPrefix(piece.substr(left.length)).length == piece.size()) {
                cuts.push_back({id, left.length});
            }
        });
    }
    // Of equal scores, SentencePiece joins the leftmost pair. In a run of spaces that is the longest left part.
    std::ranges::stable_sort(cuts, std::greater(),
                             [&](const Cut& cut) { return std::pair(scores[cut.id], cut.leftLength); });
    std::vector<TokenizerDescription::Pair> merges;
    merges.reserve(cuts.size());
    for (const auto [id, leftLength] : cuts) {
        merges.emplace_back(pieces[id].substr(0, leftLength), pieces[id].substr(leftLength));
    }
    return merges;
}

std::string tokenizerJsonText(const TokenizerDescription& description) {
    Json stages{{"version", "1.0"},         {"added_tokens", addedTokenList(description)}, {"normalizer", nullptr},
                {"pre_tokenizer", nullptr}, {"post_processor", templateStep(description)}, {"decoder", nullptr}};
    (description.isWordPiece ? setWordPieceStages : setBpeStages)(description, stages);
    // The long lists are appended as text, since adding a key to a Json takes linear time.
    std::string text = stages.dump(2);
    text.resize(text.size() - std::string_view("\n  }\n}").size());
    const auto out = std::back_inserter(text);
    text += ",\n    \"vocab\": {";
    for (size_t id = 0; id < description.pieces.size(); ++id) {
        fmt::format_to(out, "{}\n      {}: {}", id == 0 ? "" : ",", Json(description.pieces[id]).dump(), id);
    }
    if (description.isWordPiece) {
        return text + "\n    }\n  }\n}\n";
    }
    text += "\n    },\n    \"merges\": [";
    const char* separator = "";
    for (const auto& [left, right] : description.merges) {
        fmt::format_to(out, "{}\n      [{}, {}]", std::exchange(separator, ","), Json(left).dump(), Json(right).dump());
    }
    text += "\n    ]\n  }\n}\n";
    return text;
}

} // namespace ws
