// Recognises the steps of a tokenizer.json as one of the ways in which llama.cpp prepares text.

#include "tokenizer/json_steps.h"
#include "tokenizer/llama_splitting.h"
#include "tokenizer/llama_vocabulary.h"
#include "tokenizer/word_patterns.h"

namespace ws {
namespace {

[[noreturn]] void refuseStage(const LlamaVocabulary& vocabulary, std::string_view stage, const Json& steps) {
    refuseTokenizer(vocabulary.source, "its {} is not one that llama.cpp is known to have ({})", stage,
                    shownSteps(steps));
}

/// The pattern whose matches a step makes words of their own. Empty for any other step.
std::string isolatedPatternOf(const Json& step, bool isOnlySplit) {
    if (typeOf(step) == "Digits" && isTrue(member(step, "individual_digits"))) {
        return std::string(singleDigits);
    }
    if (typeOf(step) == "Punctuation" && at(step, "behavior") == "Contiguous") {
        return std::string(punctuationRuns);
    }
    // Keeping only the matches is the same for a pattern that matches all text, as llama.cpp's single ones do.
    const bool isolates = isTrue(member(step, "invert")) ? at(step, "behavior") == "Removed" && isOnlySplit
                                                         : at(step, "behavior") == "Isolated";
    const std::string pattern = typeOf(step) == "Split" && isolates ? asText(member(at(step, "pattern"), "Regex")) : "";
    return replaceAll(replaceAll(pattern, "\r", "\\r"), "\n", "\\n");
}

/// The patterns that split a text, in turn. One that is empty stands for a step that llama.cpp does not have.
std::vector<std::string> patternsOf(const std::vector<Json>& steps, LlamaVocabulary& vocabulary) {
    const auto spelling = std::ranges::find(steps, "ByteLevel", typeOf);
    if (spelling == steps.end() || at(*spelling, "add_prefix_space") != false) {
        return {};
    }
    const bool usesRegex = at(*spelling, "use_regex") != false;
    std::vector<std::string> patterns;
    for (auto step = steps.begin(); step != spelling; ++step) {
        patterns.push_back(isolatedPatternOf(*step, steps.size() == 2 && !usesRegex));
    }
    if (usesRegex) {
        patterns.emplace_back(gpt2Words);
    }
    // Later steps see spelled bytes, among which only ASCII's printing characters stand for themselves.
    for (auto step = spelling + 1; step != steps.end(); ++step) {
        if (typeOf(*step) == "Digits" && !isTrue(member(*step, "individual_digits"))) {
            vocabulary.separatesNumbers = true;
        } else {
            patterns.emplace_back(isolatedPatternOf(*step, false) == threeDigits ? threeDigits : "");
        }
    }
    return patterns;
}

void recogniseByteLevel(const Json& pipeline, LlamaVocabulary& vocabulary) {
    const Json stage = at(pipeline, "pre_tokenizer");
    const std::vector<std::string> patterns = patternsOf(stepsOf(stage, "pretokenizers"), vocabulary);
    vocabulary.kind = LlamaVocabulary::Kind::ByteLevel;
    vocabulary.ignoresMerges = isTrue(member(at(pipeline, "model"), "ignore_merges"));
    for (const LlamaSplitting& row : llamaSplittings()) {
        const bool fits = std::ranges::equal(row.patterns, patterns) ||
                          (!patterns.empty() && std::ranges::equal(row.approximated, patterns));
        if (fits && (vocabulary.splitting == nullptr || row.ignoresMerges == vocabulary.ignoresMerges)) {
            vocabulary.splitting = &row;
        }
    }
    if (vocabulary.splitting == nullptr) {
        refuseStage(vocabulary, "pre-tokenizer", stage);
    }
    if (!std::ranges::equal(vocabulary.splitting->patterns, patterns)) {
        vocabulary.notes.push_back(
            fmt::format("llama.cpp only approximates this tokenizer's splitting, so {} may get other ids.",
                        vocabulary.splitting->differingTexts));
    }
    for (const Json& step : stepsOf(at(pipeline, "normalizer"), "normalizers")) {
        if (typeOf(step) != "NFC") {
            refuseStage(vocabulary, "normalizer", step);
        }
        vocabulary.notes.emplace_back("llama.cpp does not normalize text to NFC as this tokenizer does, so "
                                      "letters with separate accents get other ids.");
    }
}

/// Older files mark spaces in the normalizer, and newer ones in the pre-tokenizer.
void recogniseSentencePiece(const Json& pipeline, LlamaVocabulary& vocabulary) {
    const std::vector<Json> normalizers = stepsOf(at(pipeline, "normalizer"), "normalizers");
    std::vector<Json> splitters = stepsOf(at(pipeline, "pre_tokenizer"), "pretokenizers");
    // Gemma's splits at spaces, of which its normalizer has left none.
    if (splitters.size() == 1 && !normalizers.empty() && at(at(splitters[0], "pattern"), "String") == " " &&
        !isTrue(member(splitters[0], "invert"))) {
        splitters.clear();
    }
    if (isTrue(member(at(pipeline, "model"), "ignore_merges"))) {
        refuseTokenizer(vocabulary.source, "it sets ignore_merges");
    }
    if (splitters.empty()) {
        vocabulary.addsSpace = normalizers.size() == 2 && at(normalizers.front(), "prepend") == "▁";
        if (normalizers.size() != (vocabulary.addsSpace ? 2 : 1) || at(normalizers.back(), "content") != "▁" ||
            at(at(normalizers.back(), "pattern"), "String") != " ") {
            refuseStage(vocabulary, "normalizer", at(pipeline, "normalizer"));
        }
        return;
    }
    if (!normalizers.empty()) {
        refuseStage(vocabulary, "normalizer", at(pipeline, "normalizer"));
    }
    const Json& step = splitters.front();
    if (splitters.size() > 1 || typeOf(step) != "Metaspace" || at(step, "replacement") != "▁" ||
        at(step, "split") != false) {
        refuseStage(vocabulary, "pre-tokenizer", at(pipeline, "pre_tokenizer"));
    }
    vocabulary.addsSpace = at(step, "prepend_scheme") != "never" && at(step, "add_prefix_space") != false;
    if (vocabulary.addsSpace) {
        vocabulary.notes.push_back(
            fmt::format("llama.cpp puts a space before every text, as SentencePiece does, and this tokenizer.json "
                        "not before one that starts with a space{}.",
                        at(step, "prepend_scheme") == "first" ? " or follows a special token" : ""));
    }
}

/// llama.cpp has only the steps of an uncased BERT.
void recogniseWordPiece(const Json& pipeline, LlamaVocabulary& vocabulary) {
    vocabulary.kind = LlamaVocabulary::Kind::WordPiece;
    const std::vector<Json> normalizers = stepsOf(at(pipeline, "normalizer"), "normalizers");
    const std::vector<Json> splitters = stepsOf(at(pipeline, "pre_tokenizer"), "pretokenizers");
    if (normalizers.size() != 1 || typeOf(normalizers[0]) != "BertNormalizer") {
        refuseStage(vocabulary, "normalizer", at(pipeline, "normalizer"));
    }
    for (const char* option : {"lowercase", "strip_accents", "clean_text", "handle_chinese_chars"}) {
        if (at(normalizers[0], option) == false) {
            refuseTokenizer(vocabulary.source, "its normalizer turns {} off, and llama.cpp cannot", option);
        }
    }
    if (splitters.size() != 1 || typeOf(splitters[0]) != "BertPreTokenizer") {
        refuseStage(vocabulary, "pre-tokenizer", at(pipeline, "pre_tokenizer"));
    }
    if (at(at(pipeline, "model"), "continuing_subword_prefix") != "##") {
        refuseTokenizer(vocabulary.source, "its continuing_subword_prefix is not ##");
    }
}

void recogniseBpe(const Json& pipeline, LlamaVocabulary& vocabulary) {
    const Json model = at(pipeline, "model");
    if (!isOneOf(typeOf(model), {"BPE", ""})) {
        refuseTokenizer(vocabulary.source, "its model is {}, and only BPE and WordPiece are translated", typeOf(model));
    }
    if (const std::string_view key = unsupportedBpeSetting(model); !key.empty()) {
        refuseTokenizer(vocabulary.source, "it sets {}", key);
    }
    const bool isByteLevel =
        std::ranges::count(stepsOf(at(pipeline, "pre_tokenizer"), "pretokenizers"), "ByteLevel", typeOf) > 0;
    if (!isByteLevel && isTrue(member(model, "byte_fallback"))) {
        recogniseSentencePiece(pipeline, vocabulary);
    } else {
        recogniseByteLevel(pipeline, vocabulary);
    }
}

/// llama.cpp can put one token before a text and one after it.
void recogniseTemplate(const Json& step, LlamaVocabulary& vocabulary) {
    if (isOneOf(typeOf(step), {"BertProcessing", "RobertaProcessing"}) && !vocabulary.first && !vocabulary.last) {
        for (const auto& [key, place] : {std::pair{"cls", &vocabulary.first}, {"sep", &vocabulary.last}}) {
            const Json token = at(step, key);
            *place = asSize(token.is_array() && token.size() == 2 ? &token[1] : nullptr);
        }
        return;
    }
    int texts = 0;
    for (const Json& item : at(step, "single")) {
        if (item.contains("Sequence")) {
            ++texts;
            continue;
        }
        const std::string name = asText(member(at(item, "SpecialToken"), "id"));
        const auto ids = asSizes(member(at(at(step, "special_tokens"), name.c_str()), "ids"));
        std::optional<int64_t>& place = texts > 0 ? vocabulary.last : vocabulary.first;
        if (!ids || ids->size() != 1 || place) {
            refuseStage(vocabulary, "post-processor", step);
        }
        place = ids->front();
    }
    if (typeOf(step) != "TemplateProcessing" || texts != 1) {
        refuseStage(vocabulary, "post-processor", step);
    }
}

} // namespace

void recognisePipeline(const Json& pipeline, LlamaVocabulary& vocabulary) {
    // Early files name no type.
    const bool isWordPiece = at(pipeline, "model").contains("max_input_chars_per_word");
    (isWordPiece ? recogniseWordPiece : recogniseBpe)(pipeline, vocabulary);
    for (const Json& step : stepsOf(at(pipeline, "post_processor"), "processors")) {
        // That one only adjusts offsets.
        if (typeOf(step) != "ByteLevel") {
            recogniseTemplate(step, vocabulary);
        }
    }
}

} // namespace ws
