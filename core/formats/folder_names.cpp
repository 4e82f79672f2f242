#include "formats/folder_names.h"

#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace ws {
namespace {

const std::string shardNumbers = "-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]";

bool matchesAny(std::string_view name, std::initializer_list<std::string> globs) {
    return std::ranges::any_of(globs, [&](const std::string& glob) { return matchesGlob(glob, std::string(name)); });
}

} // namespace

std::string shardFileName(size_t shard, size_t shards) {
    return shards == 1 ? singleWeightsFileName : fmt::format("model-{:05}-of-{:05}.safetensors", shard + 1, shards);
}

bool isShardName(std::string_view name) {
    return matchesAny(name, {"*-[0-9][0-9]*-of-[0-9][0-9]*"});
}

bool isStandardWeightsName(std::string_view name) {
    return matchesAny(name,
                      {singleWeightsFileName, shardIndexFileName, "model" + shardNumbers + ".safetensors",
                       "pytorch_model.bin", "pytorch_model.bin.index.json", "pytorch_model" + shardNumbers + ".bin"});
}

bool isStandardSideFileName(std::string_view name) {
    return matchesAny(name, {configFileName,
                             generationConfigFileName,
                             "tokenizer.json",
                             "tokenizer_config.json",
                             "tokenizer.model",
                             "spiece.model",
                             "sentencepiece.bpe.model",
                             "special_tokens_map.json",
                             "added_tokens.json",
                             "vocab.json",
                             "vocab.txt",
                             "merges.txt",
                             "chat_template.jinja",
                             "chat_template.json",
                             "preprocessor_config.json",
                             "processor_config.json",
                             "spm.model",
                             "source.spm",
                             "target.spm",
                             "normalizer.json",
                             "tekken.json",
                             "modules.json",
                             "sentence_bert_config.json",
                             "config_sentence_transformers.json"});
}

bool isModelCodeName(std::string_view name) {
    return matchesAny(name, {"modeling_*.py", "configuration_*.py", "tokenization_*.py"});
}

bool isModelSubfolderName(std::string_view name) {
    return matchesAny(name, {"additional_chat_templates", "[0-9]_*"});
}

bool looksLikeWeights(std::string_view name) {
    return matchesAny(name, {"*.safetensors", "*.bin", "*.pt", "*.pth", "*.ckpt", "*.gguf", "*.h5", "*.msgpack", "*.ot",
                             "*.onnx", "*.onnx_data", "*.tflite", "*.mlmodel", "*.index.json", "*.index.*.json"});
}

} // namespace ws
