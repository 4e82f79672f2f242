#pragma once

// The names that transformers gives to the files of a model folder.

#include <string>
#include <string_view>

namespace ws {

inline constexpr const char* configFileName = "config.json";
inline constexpr const char* generationConfigFileName = "generation_config.json";
inline constexpr const char* singleWeightsFileName = "model.safetensors";
inline constexpr const char* shardIndexFileName = "model.safetensors.index.json";

std::string shardFileName(size_t shard, size_t shards);

/// "model-00002-of-00003.safetensors"
bool isShardName(std::string_view name);

/// A weight file or shard index that `from_pretrained` would load.
bool isStandardWeightsName(std::string_view name);

/// A config or tokenizer file, which is wrong beside any model but its own.
bool isStandardSideFileName(std::string_view name);

/// Python that a model ships for `trust_remote_code`.
bool isModelCodeName(std::string_view name);

/// A subfolder that loaders read: chat templates, or a stage of sentence-transformers.
bool isModelSubfolderName(std::string_view name);

/// Weights of any framework, or their index. Beside an edited model they would be a stale twin.
bool looksLikeWeights(std::string_view name);

} // namespace ws
