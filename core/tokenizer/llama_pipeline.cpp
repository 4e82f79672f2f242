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

/// The patterns that split a text before its bytes are spelled. Empty for any other kind of steps.
std::vector<std::string> patternsOf(const std::vector<Json>& steps) {
    if (steps.empty() || typeOf(steps.back()) != "ByteLevel" || at(steps.back(), "add_prefix_space") != false) {
        return {};
    }
    std::vector<std::string> patterns;
    for (size_t index = 0; index + 1 < steps.size(); ++index) {
        const Json& step = steps[index];
        const std::string pattern = asText(member(at(step, "pattern"), "Regex"));
        // Keeping only the matches is the same for a pattern that matches all text.
        const bool isolates = isTrue(member(step, "invert"))
                                  ? at(step, "behavior") == "Removed" && pattern != singleDigits
                                  : at(step, "behavior") == "Isolated";
        if (typeOf(step) == "Digits" && isTrue(member(step, "individual_digits"))) {
            patterns.emplace_back(singleDigits);
        } else if (typeOf(step) == "Split" && isolates && !pattern.empty()) {
            patterns.push_back(pattern);
        } else {
            return {};
        }
    }
    if (at(steps.back(), "use_regex") != false) {
        patterns.emplace_back(gpt2Words);
    }
    return patterns;
}

void recogniseByteLevel(const Json& pipeline, LlamaVocabulary& vocabulary) {
    const Json stage = at(pipeline, "pre_tokenizer");
    const std::vector<std::string> patterns = patternsOf(stepsOf(stage, "pretokenizers"));
    const bool ignoresMerges = isTrue(member(at(pipeline, "model"), "ignore_merges"));
    const auto known = std::ranges::find_if(llamaSplittings(), [&](const LlamaSplitting& row) {
        return row.ignoresMerges == ignoresMerges && (std::ranges::equal(row.patterns, patterns) ||
                                                      (patterns.size() == 1 && patterns[0] == row.approximated));
    });
    if (known == llamaSplittings().end()) {
        refuseStage(vocabulary, ignoresMerges ? "pre-tokenizer, with ignore_merges," : "pre-tokenizer", stage);
    }
    vocabulary.preTokenizer = known->names.front();
    if (patterns.front() == known->approximated) {
        vocabulary.notes.emplace_back("llama.cpp only approximates this tokenizer's splitting, so words with "
                                      "combining marks or with capitals outside ASCII may get other ids.");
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
    const std::vector<Json> splitters = stepsOf(at(pipeline, "pre_tokenizer"), "pretokenizers");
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

/// llama.cpp can put one token before a text and one after it.
void recogniseTemplate(const Json& step, LlamaVocabulary& vocabulary) {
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
    const Json model = at(pipeline, "model");
    if (!isOneOf(typeOf(model), {"BPE", ""})) {
        refuseTokenizer(vocabulary.source, "its model is {}, and only BPE is translated", typeOf(model));
    }
    if (const std::string_view key = unsupportedBpeSetting(model); !key.empty()) {
        refuseTokenizer(vocabulary.source, "it sets {}", key);
    }
    const bool isByteLevel =
        std::ranges::count(stepsOf(at(pipeline, "pre_tokenizer"), "pretokenizers"), "ByteLevel", typeOf) > 0;
    (!isByteLevel && isTrue(member(model, "byte_fallback")) ? recogniseSentencePiece : recogniseByteLevel)(pipeline,
                                                                                                           vocabulary);
    for (const Json& step : stepsOf(at(pipeline, "post_processor"), "processors")) {
        // That one only adjusts offsets.
        if (typeOf(step) != "ByteLevel") {
            recogniseTemplate(step, vocabulary);
        }
    }
}

} // namespace ws
