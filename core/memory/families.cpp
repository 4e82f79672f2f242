#include "memory/families.h"

#include "base/text.h"

#include <algorithm>
#include <array>

namespace ws {
namespace {

using Family = AttentionFamily;
using enum AttentionFamily::Window;

// tests/reference/test_plan.py checks each row against the cache that transformers fills.
constexpr std::array table{
    Family{.modelType = "llama"},
    Family{.modelType = "mistral", .keyValueHeads = 8, .window = 4096},
    Family{.modelType = "mixtral", .keyValueHeads = 8},
    Family{.modelType = "qwen2", .keyValueHeads = 32, .window = 4096, .windowRule = LateOnes},
    Family{.modelType = "qwen3", .keyValueHeads = 32, .headSize = 128, .window = 4096, .windowRule = LateOnes},
    Family{.modelType = "qwen2_moe", .keyValueHeads = 16, .window = 4096, .windowRule = ListedOnly},
    Family{.modelType = "qwen3_moe", .keyValueHeads = 4, .window = 4096, .windowRule = Switched},
    Family{.modelType = "smollm3", .keyValueHeads = 4, .windowRule = ListedOnly},
    Family{.modelType = "phi"},
    Family{.modelType = "phi3"},
    Family{.modelType = "gemma", .keyValueHeads = 16, .headSize = 256},
    Family{.modelType = "gemma2", .heads = 8, .keyValueHeads = 4, .headSize = 256, .window = 4096, .fullEvery = 2},
    Family{.modelType = "gemma3_text", .heads = 8, .keyValueHeads = 4, .headSize = 256, .window = 4096, .fullEvery = 6},
    Family{.modelType = "gpt_oss", .keyValueHeads = 8, .headSize = 64, .window = 128, .fullEvery = 2},
    Family{.modelType = "cohere"},
    Family{.modelType = "cohere2", .window = 4096, .fullEvery = 4},
    Family{.modelType = "granite"},
    Family{.modelType = "olmo"},
    Family{.modelType = "olmo2"},
    Family{.modelType = "stablelm", .keyValueHeads = 32},
    Family{.modelType = "starcoder2", .keyValueHeads = 2},
    Family{.modelType = "gpt2"},
    Family{.modelType = "gptj"},
    Family{.modelType = "gpt_neox"},
    Family{.modelType = "opt"},
    Family{.modelType = "bloom"},
    Family{.modelType = "falcon", .hasMultiQuerySwitch = true},
    Family{.modelType = "gpt_bigcode", .hasMultiQuerySwitch = true},
    Family{.modelType = "t5", .headSize = 64, .isEncoderDecoder = true},
    Family{.modelType = "bart", .isEncoderDecoder = true},
    Family{.modelType = "whisper", .isEncoderDecoder = true},
};

} // namespace

const AttentionFamily* findAttentionFamily(std::string_view modelType) {
    const auto* found = std::ranges::find(table, modelType, &Family::modelType);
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
