// tokenizer.json, as the tokenizers library runs it.

#include "base/unicode.h"
#include "formats/refusals.h"
#include "tokenizer/encoding/normal_form.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/json_steps.h"
#include "tokenizer/sources.h"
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
    JsonReader(std::string text, const fs::path& path, const Container& container)
        : document_(std::move(text), path), stages_(pipelineOf(document_.root())), pipeline_(path),
          configs_(readTokenizerConfigs(container)), class_(usedTokenizerClass(container, configs_)) {}

    Pipeline read() {
        const std::string type = modelType();
        for (const Json& step : steps("normalizer", "normalizers")) {
            addNormalizer(step);
        }
        // transformers adds this step where the file lacks it.
        if (class_ == "XLMRoberta" && type == "Unigram") {
            pipeline_.splitters.push_back(splitAtWhiteSpace());
        }
        for (const Json& step : steps("pre_tokenizer", "pretokenizers")) {
            addSplitter(step);
        }
        const PieceIds ids = type == "BPE" ? readBpe() : type == "WordPiece" ? readWordPiece() : readUnigram();
        readAddedTokens(ids);
        for (const Json& step : steps("post_processor", "processors")) {
            addPostProcessor(step);
        }
        if (const std::string end = pieceWithRole(configs_, "eos"); !end.empty()) {
            pipeline_.addEnd(addedIds_.find(end) != noToken ? addedIds_.find(end) : ids.find(end));
        }
        pipeline_.name = fmt::format("{} ({})",
                                     type != "BPE"                    ? type
                                     : spelling_.isByteLevel          ? "byte-level BPE"
                                     : ids.find(spaceMark) != noToken ? "SentencePiece-style BPE"
                                                                      : "BPE",
                                     pipeline_.source.filename().string());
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

    std::string modelType() const {
        const Json model = at(stages_, "model");
        if (!model.is_object()) {
            failDamaged(pipeline_.source, "it has no model");
        }
        // Early files name no type.
        std::string type = model.contains("type")                       ? typeOf(model)
                           : model.contains("max_input_chars_per_word") ? "WordPiece"
                           : model.contains("unk_id")                   ? "Unigram"
                                                                        : "BPE";
        if (!isOneOf(type, {"BPE", "WordPiece", "Unigram"})) {
            refuseToEncode(pipeline_.source, "its model is {}, which is not implemented", type);
        }
        if (const std::string_view key = unsupportedBpeSetting(model); type == "BPE" && !key.empty()) {
            refuseToEncode(pipeline_.source, "it sets {}", key);
        }
        return type;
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
            normalizers.push_back(characterNormalizer(step));
            movesStart_ = true;
        }
    }

    Normalizer characterNormalizer(const Json& step) const {
        const std::string type = typeOf(step);
        if (type == "BertNormalizer") {
            const bool lowers = flag(step, "lowercase", true);
            return isBertClass(class_)
                       ? configuredBertNormalizer(configs_)
                       : BertNormalizer{flag(step, "clean_text", true), flag(step, "handle_chinese_chars", true),
                                        flag(step, "strip_accents", lowers), lowers};
        }
        if (type == "Lowercase") {
            return lowerCharacters;
        }
        if (type == "Strip") {
            return [left = flag(step, "strip_left"), right = flag(step, "strip_right")](std::string_view text) {
                return std::string(withoutOuterSpace(text, left, right));
            };
        }
        const std::optional<std::string> rules = fromBase64(asText(member(step, "precompiled_charsmap")));
        if (type != "Precompiled" || !rules) {
            refuse("normalizer", step);
        }
        return std::bind_front(mappedByGrapheme, CharacterMap(*rules, pipeline_.source));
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
        } else if (type == "Punctuation") {
            const std::string_view one = punctuationRuns.substr(0, punctuationRuns.size() - 1);
            splitters.push_back(splitBy(TextPattern::ofKnownRegex(one), behaviourOf(step)));
        } else if (type == "Digits") {
            splitters.push_back(splitBy(TextPattern::ofKnownRegex(singleDigits),
                                        flag(step, "individual_digits") ? Matches::Isolated : Matches::Contiguous));
        } else if (type == "Metaspace") {
            addMetaspace(step);
        } else if (type == "BertPreTokenizer") {
            splitters.push_back(splitAsBert());
        } else if (type == "WhitespaceSplit") {
            splitters.push_back(splitAtWhiteSpace());
        } else {
            refuse("pre-tokenizer", step);
        }
    }

    PieceIds readVocabulary() {
        simdjson::dom::object stated;
        if (document_.root()["model"]["vocab"].get(stated) != simdjson::SUCCESS) {
            failUnusableTokenizer(pipeline_.source, "it has no vocabulary");
        }
        PieceIds ids;
        ids.reserve(stated.size());
        for (const auto [piece, number] : stated) {
            int64_t id = 0;
            id = number.get(id) == simdjson::SUCCESS ? id : -1;
            ids.set(piece, pipeline_.setText(id, spelledToken(id, piece, spelling_).text));
        }
        return ids;
    }

    PieceIds readWordPiece() {
        const Json model = at(stages_, "model");
        spelling_.continuation = asText(member(model, "continuing_subword_prefix"));
        PieceIds ids = readVocabulary();
        const TokenId unknown = ids.find(asText(member(model, "unk_token")));
        if (unknown == noToken) {
            failUnusableTokenizer(pipeline_.source, "it has no token for the unknown");
        }
        const int64_t longest = asSize(member(model, "max_input_chars_per_word")).value_or(usualWordCharacters);
        pipeline_.model = wordPiece(ids, spelling_.continuation, unknown, static_cast<size_t>(longest));
        return ids;
    }

    PieceIds readUnigram() {
        const Json model = at(stages_, "model");
        simdjson::dom::array pairs;
        if (document_.root()["model"]["vocab"].get(pairs) != simdjson::SUCCESS || pairs.size() == 0) {
            failUnusableTokenizer(pipeline_.source, "it has no vocabulary");
        }
        spelling_.hasByteTokens = flag(model, "byte_fallback");
        PieceIds ids;
        std::vector<double> scores;
        for (const simdjson::dom::element pair : pairs) {
            const int64_t id = std::ssize(scores);
            std::string_view piece;
            if (pair.at(0).get(piece) != simdjson::SUCCESS ||
                pair.at(1).get(scores.emplace_back()) != simdjson::SUCCESS) {
                failDamaged(pipeline_.source, "token {} is not a text with a score", id);
            }
            ids.set(piece, pipeline_.setText(id, spelledToken(id, piece, spelling_).text));
        }
        const int64_t unknown = asSize(member(model, "unk_id")).value_or(noToken);
        if (unknown >= std::ssize(scores)) {
            failDamaged(pipeline_.source, "its unk_id is not one of its tokens");
        }
        Fallback fallback{.unknown = static_cast<TokenId>(unknown), .fusesUnknown = true};
        if (spelling_.hasByteTokens) {
            fallback.findBytesIn(ids);
        }
        pipeline_.model = unigramByWord(ids, std::move(scores), std::move(fallback));
        return ids;
    }

    PieceIds readBpe() {
        const Json model = at(stages_, "model");
        simdjson::dom::array merges;
        if (document_.root()["model"]["merges"].get(merges) != simdjson::SUCCESS) {
            failUnusableTokenizer(pipeline_.source, "it has no vocabulary with merges");
        }
        spelling_.hasByteTokens = flag(model, "byte_fallback");
        MergeList list{.ids = readVocabulary(), .ignoresMerges = flag(model, "ignore_merges")};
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
        PieceIds ids = list.ids;
        pipeline_.model = bpeByMerges(std::move(list), pipeline_.source);
        return ids;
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
    TokenizerConfigs configs_;
    std::string class_;
    Spelling spelling_;
    PieceIds addedIds_;
    bool movesStart_ = false;
};

} // namespace

Pipeline jsonPipeline(std::string text, const fs::path& path, const Container& container) {
    return JsonReader(std::move(text), path, container).read();
}

} // namespace ws
