#include "architecture/architecture.h"

#include <algorithm>
#include <array>

namespace ws {
namespace {

using Family = DecoderVariant::Family;
using Sliding = DecoderVariant::Sliding;

// tests/reference/test_architectures.py checks each row against transformers.
constexpr std::array table{
    Architecture{.modelType = "llama", .decoder = {Family::Llama, "LlamaForCausalLM", 2048}},
    Architecture{.modelType = "mistral",
                 .decoder = {Family::Llama, "MistralForCausalLM", 131'072, 8, 0, 1e4, Sliding::All}},
    Architecture{.modelType = "qwen2",
                 .decoder = {Family::Llama, "Qwen2ForCausalLM", 32'768, 32, 0, 1e4, Sliding::Later}},
    Architecture{.modelType = "qwen3",
                 .decoder = {Family::Llama, "Qwen3ForCausalLM", 32'768, 32, 128, 1e4, Sliding::Later}},
    Architecture{.modelType = "smollm3",
                 .tiesHeadByDefault = true,
                 .decoder = {Family::Llama, "SmolLM3ForCausalLM", 32'768, 4, 0, 2e6, Sliding::Unrotated, true}},
    Architecture{.modelType = "phi3"},
    Architecture{.modelType = "gemma", .tiesHeadByDefault = true},
    Architecture{.modelType = "gemma2", .tiesHeadByDefault = true},
    Architecture{.modelType = "opt", .tiesHeadByDefault = true},
    Architecture{.modelType = "gpt2",
                 .tiesHeadByDefault = true,
                 .conv1dLayers = true,
                 .decoder = {Family::Gpt2, "GPT2LMHeadModel", 1024}},
    Architecture{.modelType = "openai-gpt", .tiesHeadByDefault = true, .conv1dLayers = true},
    Architecture{.modelType = "bert", .tiesHeadByDefault = true, .headModule = "cls.predictions.decoder"},
    Architecture{.modelType = "roberta", .tiesHeadByDefault = true, .headModule = "lm_head.decoder"},
    Architecture{.modelType = "distilbert", .tiesHeadByDefault = true, .headModule = "vocab_projector"},
    Architecture{
        .modelType = "t5", .tiesHeadByDefault = true, .strayTensor = "EncDecAttention.relative_attention_bias.weight"},
    Architecture{.modelType = "whisper", .tiesHeadByDefault = true, .headModule = "proj_out"},
    Architecture{.modelType = "vit"},
};

} // namespace

const Architecture* findArchitecture(std::string_view modelType) {
    const auto* found = std::ranges::find(table, modelType, &Architecture::modelType);
    return found == table.end() ? nullptr : found;
}

} // namespace ws
