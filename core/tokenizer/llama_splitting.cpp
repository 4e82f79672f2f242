#include "tokenizer/llama_splitting.h"

#include "tokenizer/word_patterns.h"

namespace ws {

std::span<const LlamaSplitting> llamaSplittings() {
    // These two tell capitals only in ASCII, and count no mark as a letter.
    constexpr std::string_view asciiTekkenWords =
        R"([^\r\n\p{L}\p{N}]?[^\P{L}a-z]*[^\P{L}A-Z]+|[^\r\n\p{L}\p{N}]?[^\P{L}a-z]+[^\P{L}A-Z]*)"
        R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
    constexpr std::string_view asciiO200kWords =
        R"([^\r\n\p{L}\p{N}]?[^\P{L}a-z]*[^\P{L}A-Z]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
        R"(|[^\r\n\p{L}\p{N}]?[^\P{L}a-z]+[^\P{L}A-Z]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
        R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
    constexpr std::string_view marksAndCapitals = "words with combining marks or with capitals outside ASCII";
    constexpr std::string_view numbers = R"(\p{N}{1,3})";
    constexpr std::string_view hanAndKana = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
    constexpr std::string_view deepSeekWords =
        R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
        R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
    // llama.cpp does not count "~" among the symbols.
    constexpr std::string_view deepSeekWordsWithoutTilde =
        R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|(?:~|[^\r\n\p{L}\p{P}\p{S}])?[\p{L}\p{M}]+)"
        R"(| ?[\p{P}\p{S}&&[^~]]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
    static const std::vector<LlamaSplitting> table{
        {{"gpt-2", "phi-2", "olmo", "mpt", "jais", "trillion", "mellum", "exaone4", "granite-docling"}, {gpt2Words}},
        {{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"},
         {singleDigits, gpt2Words}},
        {{"qwen2", "deepseek-r1-qwen", "stablelm2", "hunyuan", "megrez"}, {qwen2Words}},
        {{"qwen35"}, {qwen35Words}},
        {{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "lfm2"}, {llama3Words}, true},
        {{"smaug-bpe", "dbrx"}, {llama3Words}},
        {{"tekken"}, {asciiTekkenWords}, true, {tekkenWords}, marksAndCapitals},
        {{"gpt-4o", "llama4", "kanana2", "minimax-m2"}, {asciiO200kWords}, false, {o200kWords}, marksAndCapitals},
        {{"deepseek-v3", "hunyuan-dense", "joyai-llm"},
         {numbers, hanAndKana, deepSeekWordsWithoutTilde},
         false,
         {numbers, hanAndKana, deepSeekWords},
         "symbols beside a ~"},
        {{"falcon"}, {punctuationRuns, gpt2Words, threeDigits}},
    };
    return table;
}

} // namespace ws
