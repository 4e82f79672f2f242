#include "tokenizer/llama_splitting.h"

#include "tokenizer/word_patterns.h"

namespace ws {

std::span<const LlamaSplitting> llamaSplittings() {
    // This one tells capitals only in ASCII, and counts no mark as a letter.
    constexpr std::string_view asciiTekkenWords =
        R"([^\r\n\p{L}\p{N}]?[^\P{L}a-z]*[^\P{L}A-Z]+|[^\r\n\p{L}\p{N}]?[^\P{L}a-z]+[^\P{L}A-Z]*)"
        R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
    static const std::vector<LlamaSplitting> table{
        {{"gpt-2", "phi-2", "olmo", "mpt", "jais", "trillion", "mellum", "exaone4"}, {gpt2Words}},
        {{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"},
         {singleDigits, gpt2Words}},
        {{"qwen2", "deepseek-r1-qwen", "stablelm2", "hunyuan", "megrez"}, {qwen2Words}},
        {{"qwen35"}, {qwen35Words}},
        {{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "lfm2"}, {llama3Words}, true},
        {{"smaug-bpe", "dbrx"}, {llama3Words}},
        {{"tekken"}, {asciiTekkenWords}, true, tekkenWords},
    };
    return table;
}

} // namespace ws
