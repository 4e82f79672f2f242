// tokenizer.json, as the tokenizers library runs it.

#include "base/unicode.h"
#include "formats/refusals.h"
#include "tokenizer/encoding/normal_form.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/json_steps.h"
#include "tokenizer/spaces.h"
#include "tokenizer/word_patterns.h"

namespace ws {
namespace {

/// Stages call each other, and each may make a text longer.
constexpr size_t mostSteps = 16;

bool flag(const Json& step, const char* key, bool fallback = false) {
    const Json* value = member(step, key);
    return value != nullptr && value->is_boolean() ? isTrue(value) : fallback;
}

bool isShortText(const Json& value) {
    constexpr size_t longestInserted = 32;
    return value.is_string() && asText(&value).size() <= longestInserted;
}

class JsonReader {
public:
    JsonReader(std::string text, const fs::path& path)
        : document_(std::move(text), path), stages_(pipelineOf(document_.root())), pipeline_(path) {}

    Pipeline read(const TokenizerConfigs& configs) {
        requireBpe();
        for (const Json& step : steps("normalizer", "normalizers")) {
            addNormalizer(step);
        }
        for (const Json& step : steps("pre_tokenizer", "pretokenizers")) {
            addSplitter(step);
        }
        MergeList list = readModel();
        readAddedTokens(list.ids);
        for (const Json& step : steps("post_processor", "processors")) {
            addPostProcessor(step);
        }
        if (const std::string end = pieceWithRole(configs, "eos"); !end.empty()) {
            pipeline_.addEnd(addedIds_.find(end) != noToken ? addedIds_.find(end) : list.ids.find(end));
        }
        pipeline_.name = fmt::format("{} ({})",
                                     spelling_.isByteLevel                 ? "byte-level BPE"
                                     : list.ids.find(spaceMark) != noToken ? "SentencePiece-style BPE"
                                                                           : "BPE",
                                     pipeline_.source.filename().string());
        pipeline_.model = bpeByMerges(std::move(list), pipeline_.source);
        return std::move(pipeline_);
    }

private:
    [[noreturn]] void refuse(std::string_view stage, const Json& step) const {
        refuseToEncode(pipeline_.source, "its {} {} is not implemented ({})", stage, typeOf(step), shownSteps(step));
    }

    std::vector<Json> steps(const char* stage, const char* listKey) const {
        std::vector<Json> found = stepsOf(at(stages_, stage), listKey);
        if (found.size() > mostSteps) {
            refuseToEncode(pipeline_.source, "its {} has more than {} steps", stage, mostSteps);
        }
        return found;
    }

    void requireBpe() const {
        const Json model = at(stages_, "model");
        if (!model.is_object()) {
            failDamaged(pipeline_.source, "it has no model");
        }
        // Early files name no type.
        const std::string type = model.contains("type")                       ? typeOf(model)
                                 : model.contains("max_input_chars_per_word") ? "WordPiece"
                                 : model.contains("unk_id")                   ? "Unigram"
                                                                              : "BPE";
        if (type != "BPE") {
            refuseToEncode(pipeline_.source, "its model is {}, and only BPE is implemented for this file", type);
        }
        if (const std::string_view key = unsupportedBpeSetting(model); !key.empty()) {
            refuseToEncode(pipeline_.source, "it sets {}", key);
        }
    }

    TextPattern patternOf(std::string_view stage, const Json& step) const {
        const Json stated = at(step, "pattern");
        if (std::string text = asText(member(stated, "String")); !text.empty()) {
            return TextPattern::ofText(std::move(text));
        }
        std::optional<TextPattern> pattern = TextPattern::ofRegex(asText(member(stated, "Regex")));
        if (!pattern) {
            refuseToEncode(pipeline_.source, "the pattern of its {} {} is no valid regular expression ({})", stage,
                           typeOf(step), shownSteps(stated));
        }
        return std::move(*pattern);
    }

    void addNormalizer(const Json& step) {
        const std::string type = typeOf(step);
        std::vector<Normalizer>& normalizers = pipeline_.normalizers;
        if (isOneOf(type, {"NFC", "NFD", "NFKC", "NFKD"})) {
            const NormalForm form{type.ends_with('C'), type.starts_with("NFK")};
            normalizers.emplace_back([form](std::string_view text) { return inNormalForm(text, form); });
        } else if (type == "Prepend" && isShortText(at(step, "prepend"))) {
            normalizers.emplace_back([start = asText(member(step, "prepend"))](std::string_view text) {
                return text.empty() ? std::string() : start + std::string(text);
            });
            movesStart_ = true;
        } else if (type == "Replace" && isShortText(at(step, "content"))) {
            const std::string content = asText(member(step, "content"));
            normalizers.emplace_back([pattern = patternOf("normalizer", step), content](std::string_view text) {
                std::string replaced;
                pattern.forEachStretch(
                    text, [&](std::string_view stretch, bool isMatch) { replaced += isMatch ? content : stretch; });
                return replaced;
            });
            movesStart_ = movesStart_ || content.empty() || asText(member(at(step, "pattern"), "String")).size() != 1;
        } else {
            refuse("normalizer", step);
        }
    }

    void addMetaspace(const Json& step) {
        const std::string mark = asText(member(step, "replacement"));
        const std::string scheme = !flag(step, "add_prefix_space", true) ? "never"
                                   : step.contains("prepend_scheme")     ? asText(member(step, "prepend_scheme"))
                                                                         : "always";
        if (mark.empty() || characterAt(mark, 0) != mark || !isOneOf(scheme, {"never", "first", "always"})) {
            refuse("pre-tokenizer", step);
        }
        // The library asks where a word lay in the text before any step, which is not tracked here.
        if (scheme == "first" && (movesStart_ || !pipeline_.splitters.empty())) {
            refuseToEncode(pipeline_.source,
                           "its Metaspace with the scheme 'first' follows a step that may move the text's start");
        }
        pipeline_.splitters.push_back(markSpaces(mark, scheme == "never"   ? Prepend::Never
                                                       : scheme == "first" ? Prepend::First
                                                                           : Prepend::Always));
        if (flag(step, "split", true)) {
            pipeline_.splitters.push_back(splitBy(TextPattern::ofText(mark), Matches::MergedWithNext));
        }
    }

    Matches behaviourOf(const Json& step) const {
        for (const auto& [name, matches] : {std::pair{"Isolated", Matches::Isolated},
                                            {"Removed", Matches::Removed},
                                            {"MergedWithPrevious", Matches::MergedWithPrevious},
                                            {"MergedWithNext", Matches::MergedWithNext},
                                            {"Contiguous", Matches::Contiguous}}) {
            if (asText(member(step, "behavior")) == name) {
                return matches;
            }
        }
        refuse("pre-tokenizer", step);
    }

    void addSplitter(const Json& step) {
        const std::string type = typeOf(step);
        std::vector<Splitter>& splitters = pipeline_.splitters;
        if (type == "ByteLevel" && !spelling_.isByteLevel) {
            if (flag(step, "add_prefix_space", true)) {
                splitters.push_back(markSpaces(" ", Prepend::Always));
            }
            if (flag(step, "use_regex", true)) {
                splitters.push_back(splitBy(TextPattern::ofKnownRegex(gpt2Words)));
            }
            splitters.push_back(spellBytes());
            spelling_.isByteLevel = true;
        } else if (type == "Split") {
            splitters.push_back(splitBy(patternOf("pre-tokenizer", step), behaviourOf(step), flag(step, "invert")));
        } else if (type == "Digits") {
            splitters.push_back(splitBy(TextPattern::ofKnownRegex(singleDigits),
                                        flag(step, "individual_digits") ? Matches::Isolated : Matches::Contiguous));
        } else if (type == "Metaspace") {
            addMetaspace(step);
        } else {
            refuse("pre-tokenizer", step);
        }
    }

    MergeList readModel() {
        const Json model = at(stages_, "model");
        simdjson::dom::object ids;
        simdjson::dom::array merges;
        if (document_.root()["model"]["vocab"].get(ids) != simdjson::SUCCESS ||
            document_.root()["model"]["merges"].get(merges) != simdjson::SUCCESS) {
            failUnusableTokenizer(pipeline_.source, "it has no vocabulary with merges");
        }
        spelling_.hasByteTokens = flag(model, "byte_fallback");
        MergeList list{.ignoresMerges = flag(model, "ignore_merges")};
        list.ids.reserve(ids.size());
        for (const auto [piece, number] : ids) {
            int64_t id = 0;
            id = number.get(id) == simdjson::SUCCESS ? id : -1;
            list.ids.set(piece, pipeline_.setText(id, spelledToken(id, piece, spelling_).text));
        }
        list.merges.reserve(merges.size());
        for (const simdjson::dom::element merge : merges) {
            list.merges.push_back(mergeOf(merge, pipeline_.source));
        }
        if (spelling_.hasByteTokens) {
            list.fallback.findBytesIn(list.ids);
        }
        if (const Json* unknown = member(model, "unk_token"); unknown != nullptr && unknown->is_string()) {
            list.fallback.unknown = list.ids.find(asText(unknown));
            list.fallback.isUnknownMissing = list.fallback.unknown == noToken;
        }
        list.fallback.fusesUnknown = flag(model, "fuse_unk");
        return list;
    }

    /// The library numbers new tokens itself, after the model's, whatever ids the file states.
    void readAddedTokens(const PieceIds& ids) {
        auto next = static_cast<int64_t>(ids.size());
        for (const Json& stated : at(stages_, "added_tokens")) {
            const std::string content = asText(member(stated, "content"));
            if (content.empty()) {
                continue;
            }
            TokenId id = addedIds_.find(content) != noToken ? addedIds_.find(content) : ids.find(content);
            id = id != noToken ? id : pipeline_.setText(next++, content);
            addedIds_.set(content, id);
            const bool isNormal = flag(stated, "normalized", !flag(stated, "special"));
            (isNormal ? pipeline_.addedOnceNormal : pipeline_.added)
                .add({isNormal ? pipeline_.normalize(content) : content, id, flag(stated, "lstrip"),
                      flag(stated, "rstrip"), flag(stated, "single_word")});
        }
    }

    void appendSpecial(std::optional<int64_t> id, std::vector<TokenId>& place) const {
        if (!id || *id >= pipeline_.size()) {
            failDamaged(pipeline_.source, "its post-processor adds a token that it does not have");
        }
        place.push_back(static_cast<TokenId>(*id));
    }

    void addTemplate(const Json& step) {
        int texts = 0;
        for (const Json& item : at(step, "single")) {
            if (at(at(item, "Sequence"), "id") == "A") {
                ++texts;
                continue;
            }
            const std::string name = asText(member(at(item, "SpecialToken"), "id"));
            const auto ids = asSizes(member(at(at(step, "special_tokens"), name.c_str()), "ids"));
            if (!ids) {
                refuse("post-processor", step);
            }
            for (const int64_t id : *ids) {
                appendSpecial(id, texts > 0 ? pipeline_.after : pipeline_.before);
            }
        }
        if (texts != 1) {
            refuse("post-processor", step);
        }
    }

    void addPostProcessor(const Json& step) {
        const std::string type = typeOf(step);
        if (type == "ByteLevel") {
            return; // It only adjusts offsets.
        }
        // The library would treat the first one's output as a pair of texts in the second.
        if (!pipeline_.before.empty() || !pipeline_.after.empty()) {
            refuseToEncode(pipeline_.source, "two of its post-processors add tokens");
        }
        if (type == "TemplateProcessing") {
            addTemplate(step);
        } else if (type == "RobertaProcessing" || type == "BertProcessing") {
            for (const auto& [key, place] : {std::pair{"cls", &pipeline_.before}, {"sep", &pipeline_.after}}) {
                const Json token = at(step, key);
                appendSpecial(asSize(token.is_array() && token.size() == 2 ? &token[1] : nullptr), *place);
            }
        } else {
            refuse("post-processor", step);
        }
    }

    FastJson document_;
    Json stages_;
    Pipeline pipeline_;
    Spelling spelling_;
    PieceIds addedIds_;
    bool movesStart_ = false;
};

} // namespace

Pipeline jsonPipeline(std::string text, const fs::path& path, const Container& container) {
    return JsonReader(std::move(text), path).read(readTokenizerConfigs(container));
}

} // namespace ws
