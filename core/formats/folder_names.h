#pragma once

// The names that transformers, PEFT and their like give to the files of a model folder.

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ws {

inline constexpr const char* configFileName = "config.json";
inline constexpr const char* generationConfigFileName = "generation_config.json";
inline constexpr const char* singleWeightsFileName = "model.safetensors";
inline constexpr const char* shardIndexFileName = "model.safetensors.index.json";

inline constexpr const char* adapterWeightsFileName = "adapter_model.safetensors";
inline constexpr const char* adapterConfigFileName = "adapter_config.json";

inline constexpr const char* stageListFileName = "modules.json";         ///< Of sentence-transformers
inline constexpr const char* pipelineIndexFileName = "model_index.json"; ///< Of diffusers
inline constexpr const char* chatTemplatesFolderName = "additional_chat_templates";

/// Where AutoGPTQ, AutoAWQ and ModelOpt keep their settings outside the model's config.
inline constexpr std::array quantizationFileNames{"quantize_config.json", "quant_config.json", "hf_quant_config.json"};

/// The names in a folder that are not hidden, sorted.
std::vector<std::string> namesIn(const std::filesystem::path& folder);
std::filesystem::path folderOf(const std::filesystem::path& file);
/// Whether a path that a file names is relative and never climbs. Links in the folder may still lead anywhere, as
/// those of the Hugging Face cache do.
bool staysInFolder(std::string_view path);

/// A name such as "model-00002-of-00003.safetensors".
struct NumberedName {
    std::string before;
    int64_t number;
    size_t digits;
    std::string after; ///< From "-of-" on
    int64_t count;

    static std::optional<NumberedName> parse(std::string_view name);
    std::string nameOf(int64_t other) const;
};

bool isIndexName(std::string_view name);
bool isAdapterWeightsName(std::string_view name);

/// A weight file or shard index that `from_pretrained` would load.
bool isStandardWeightsName(std::string_view name);

/// The same weights in another type or framework, which a loader takes on request.
bool isWeightsVariantName(std::string_view name);

bool isTokenizerFileName(std::string_view name);

/// A config, tokenizer or processor file, which is wrong beside any model but its own.
bool isStandardSideFileName(std::string_view name);

/// A model card or a licence.
bool isDocumentName(std::string_view name);

/// Weights of any framework, or their index. Beside an edited model they would be a stale twin.
bool looksLikeWeights(std::string_view name);

/// Whether any name directly in the folder looks like weights. False if it cannot be listed.
bool holdsWeights(const std::filesystem::path& folder);

} // namespace ws
