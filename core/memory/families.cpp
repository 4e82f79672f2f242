#include "memory/families.h"

#include "base/text.h"

#include <algorithm>
#include <array>

namespace ws {
namespace {

using enum AttentionFamily::Window;

// tests/reference/test_plan.py checks each row against the cache that transformers fills.
constexpr std::array table{
    AttentionFamily{.modelType = "llama"},
    AttentionFamily{.modelType = "mistral", .keyValueHeads = 8, .window = 4096},
    AttentionFamily{.modelType = "mixtral", .keyValueHeads = 8},
    AttentionFamily{.modelType = "qwen2", .keyValueHeads = 32, .window = 4096, .windowRule = LateOnes},
    AttentionFamily{.modelType = "qwen3", .keyValueHeads = 32, .headSize = 128, .window = 4096, .windowRule = LateOnes},
    AttentionFamily{.modelType = "qwen2_moe", .keyValueHeads = 16, .window = 4096, .windowRule = ListedOnly},
    AttentionFamily{.modelType = "qwen3_moe", .keyValueHeads = 4, .window = 4096, .windowRule = Switched},
    AttentionFamily{.modelType = "smollm3", .keyValueHeads = 4, .windowRule = ListedOnly},
    AttentionFamily{.modelType = "phi"},
    AttentionFamily{.modelType = "phi3"},
    AttentionFamily{.modelType = "gemma", .keyValueHeads = 16, .headSize = 256},
    AttentionFamily{
        .modelType = "gemma2", .heads = 8, .keyValueHeads = 4, .headSize = 256, .window = 4096, .fullEvery = 2},
    AttentionFamily{
        .modelType = "gemma3_text", .heads = 8, .keyValueHeads = 4, .headSize = 256, .window = 4096, .fullEvery = 6},
    AttentionFamily{.modelType = "gpt_oss", .keyValueHeads = 8, .headSize = 64, .window = 128, .fullEvery = 2},
    AttentionFamily{.modelType = "cohere"},
    AttentionFamily{.modelType = "cohere2", .window = 4096, .fullEvery = 4},
    AttentionFamily{.modelType = "granite"},
    AttentionFamily{.modelType = "olmo"},
    AttentionFamily{.modelType = "olmo2"},
    AttentionFamily{.modelType = "stablelm", .keyValueHeads = 32},
    AttentionFamily{.modelType = "starcoder2", .keyValueHeads = 2},
    AttentionFamily{.modelType = "gpt2"},
    AttentionFamily{.modelType = "gptj"},
    AttentionFamily{.modelType = "gpt_neox"},
    AttentionFamily{.modelType = "opt"},
    AttentionFamily{.modelType = "bloom"},
    AttentionFamily{.modelType = "falcon", .hasMultiQuerySwitch = true},
    AttentionFamily{.modelType = "gpt_bigcode", .hasMultiQuerySwitch = true},
    AttentionFamily{.modelType = "t5", .headSize = 64, .isEncoderDecoder = true},
    AttentionFamily{.modelType = "bart", .isEncoderDecoder = true},
    AttentionFamily{.modelType = "whisper", .isEncoderDecoder = true},
};

} // namespace

const AttentionFamily* findAttentionFamily(std::string_view modelType) {
    const auto* found = std::ranges::find(table, modelType, &AttentionFamily::modelType);
    return found == table.end() ? nullptr : found;
}

bool hasPlainCacheInGguf(std::string_view architecture) {
    return isOneOf(architecture,
                   {"llama",    "qwen2",      "qwen3",  "qwen2moe", "qwen3moe",  "smollm3", "phi2", "phi3",
                    "gemma",    "gemma2",     "gemma3", "gpt-oss",  "command-r", "granite", "olmo", "olmo2",
                    "stablelm", "starcoder2", "gpt2",   "gptneox",  "bloom",     "falcon"});
}

bool isEncoderFamily(std::string_view modelType) {
    return isOneOf(modelType,
                   {"bert",       "roberta",    "xlm-roberta", "distilbert", "albert",   "electra", "deberta",
                    "deberta-v2", "modernbert", "mpnet",       "vit",        "deit",     "swin",    "dinov2",
                    "clip",       "siglip",     "resnet",      "convnext",   "wav2vec2", "hubert"});
}

} // namespace ws
