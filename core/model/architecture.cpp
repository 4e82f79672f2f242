#include "model/architecture.h"

#include <algorithm>
#include <array>

namespace ws {
namespace {

// tests/reference/test_architectures.py checks each row against transformers.
constexpr std::array table{
    Architecture{.modelType = "llama"},
    Architecture{.modelType = "mistral"},
    Architecture{.modelType = "qwen2"},
    Architecture{.modelType = "qwen3"},
    Architecture{.modelType = "phi3"},
    Architecture{.modelType = "gemma", .tiesHeadByDefault = true},
    Architecture{.modelType = "gemma2", .tiesHeadByDefault = true},
    Architecture{.modelType = "opt", .tiesHeadByDefault = true},
    Architecture{.modelType = "gpt2", .tiesHeadByDefault = true, .conv1dLayers = true},
    Architecture{.modelType = "openai-gpt", .tiesHeadByDefault = true, .conv1dLayers = true},
    Architecture{.modelType = "bert", .tiesHeadByDefault = true, .headModule = "cls.predictions.decoder"},
    Architecture{.modelType = "roberta", .tiesHeadByDefault = true, .headModule = "lm_head.decoder"},
    Architecture{.modelType = "distilbert", .tiesHeadByDefault = true, .headModule = "vocab_projector"},
    Architecture{.modelType = "t5",
                 .tiesHeadByDefault = true,
                 .unquantizedModule = "wo",
                 .strayTensor = "EncDecAttention.relative_attention_bias.weight"},
    Architecture{.modelType = "whisper", .tiesHeadByDefault = true, .headModule = "proj_out"},
    Architecture{.modelType = "vit", .renamedOnLoading = true},
};

} // namespace

const Architecture* findArchitecture(std::string_view modelType) {
    const auto* found = std::ranges::find(table, modelType, &Architecture::modelType);
    return found == table.end() ? nullptr : found;
}

} // namespace ws
