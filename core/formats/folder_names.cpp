#include "formats/folder_names.h"

#include "base/error.h"
#include "base/paths.h"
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

std::vector<std::string> namesIn(const std::filesystem::path& folder) {
    std::error_code error;
    std::vector<std::string> names = listFolder(folder, error);
    std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
    if (error) {
        failAt(folder, "the folder cannot be listed ({}); check its permissions.", lowerCase(error.message()));
    }
    std::ranges::sort(names);
    return names;
}

std::filesystem::path folderOf(const std::filesystem::path& file) {
    return file.has_parent_path() ? file.parent_path() : ".";
}

bool staysInFolder(std::string_view path) {
    const bool climbs = path == ".." || path.starts_with("../") || path.ends_with("/..") || contains(path, "/../");
    return !path.empty() && !path.starts_with('/') && !climbs && path.find('\0') == std::string_view::npos;
}

std::optional<NumberedName> NumberedName::parse(std::string_view name) {
    constexpr std::string_view separator = "-of-";
    constexpr int64_t largestCount = 99'999;
    const size_t middle = name.rfind(separator);
    const size_t dash = middle == 0 || middle == std::string_view::npos ? name.size() : name.rfind('-', middle - 1);
    if (dash >= name.size()) {
        return std::nullopt;
    }
    const std::string_view digits = name.substr(dash + 1, middle - dash - 1);
    const std::string_view rest = name.substr(middle + separator.size());
    const auto number = parseSize(digits);
    const auto count = parseSize(rest.substr(0, rest.find('.')));
    if (!number || !count || *number > *count || *count > largestCount || digits.size() < 2) {
        return std::nullopt;
    }
    return NumberedName{std::string(name.substr(0, dash + 1)), *number, digits.size(), std::string(name.substr(middle)),
                        *count};
}

std::string NumberedName::nameOf(int64_t other) const {
    return fmt::format("{}{:0{}}{}", before, other, digits, after);
}

bool isIndexName(std::string_view name) {
    return name.ends_with(".json") && contains(name, ".index.");
}

bool isAdapterWeightsName(std::string_view name) {
    return isOneOf(name, {adapterWeightsFileName, "adapter_model.bin"});
}

bool isStandardWeightsName(std::string_view name) {
    const auto isOf = [&](const std::string& stem, const std::string& suffix) {
        return name.starts_with(stem) &&
               matchesAny(name, {stem + suffix, stem + suffix + ".index.json", stem + shardNumbers + suffix});
    };
    return isOf("model", ".safetensors") || isOf("pytorch_model", ".bin") ||
           isOf("diffusion_pytorch_model", ".safetensors") || isOf("diffusion_pytorch_model", ".bin");
}

bool isWeightsVariantName(std::string_view name) {
    for (const std::string_view variant : {".fp16", ".bf16", ".fp32", ".non_ema"}) {
        if (const size_t at = name.find(variant); at != std::string_view::npos) {
            return isStandardWeightsName(std::string(name).erase(at, variant.size()));
        }
    }
    return isOneOf(name, {"tf_model.h5", "flax_model.msgpack", "rust_model.ot"});
}

bool isTokenizerFileName(std::string_view name) {
    return isOneOf(name, {"tokenizer.json",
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
                          "spm.model",
                          "source.spm",
                          "target.spm",
                          "normalizer.json",
                          "tekken.json",
                          "tiktoken.model",
                          "sentencepiece.model",
                          "spm_char.model",
                          "bpe.codes",
                          "dict.txt",
                          "entity_vocab.json",
                          "target_vocab.json",
                          "vocab-src.json",
                          "vocab-tgt.json",
                          "word_shape.json",
                          "word_pronunciation.json",
                          "prophetnet.tokenizer",
                          "emoji.json",
                          "byte_maps.json"}) ||
           matchesAny(name, {"*.tiktoken", "tokenizer.model.v[0-9]*", "tokenizer.[0-9]*.json"});
}

bool isStandardSideFileName(std::string_view name) {
    return isTokenizerFileName(name) || std::ranges::count(quantizationFileNames, name) > 0 ||
           isOneOf(name, {configFileName, generationConfigFileName, adapterConfigFileName, "preprocessor_config.json",
                          "processor_config.json", "video_preprocessor_config.json", "audio_tokenizer_config.json",
                          "open_clip_config.json", stageListFileName, pipelineIndexFileName,
                          "config_sentence_transformers.json", "router_config.json"}) ||
           matchesAny(name, {"sentence_*_config.json"});
}

bool isDocumentName(std::string_view name) {
    const std::filesystem::path path = name;
    const std::string stem = path.stem().string();
    // In capitals the word may be part of a name, as in "MODEL_LICENSE". "license_key.txt" is no licence.
    const bool hasName =
        isOneOf(lowerCase(stem), {"readme", "license", "licence", "notice", "copying", "use_policy"}) ||
        (matchesAny(stem, {"*LICEN[CS]E*"}) && !contains(stem, "KEY"));
    return hasName && !path.has_parent_path() &&
           matchesAny(lowerCase(path.extension().string()), {"", ".md", ".txt", ".rst", ".pdf", ".[0-9]"});
}

bool looksLikeWeights(std::string_view name) {
    return matchesAny(name, {"*.safetensors", "*.bin",        "*.pt",          "*.pth",  "*.ckpt",      "*.gguf",
                             "*.h5",          "*.msgpack",    "*.ot",          "*.onnx", "*.onnx_data", "*.tflite",
                             "*.mlmodel",     "*.distcp",     "*.pth.tar",     "*.pte",  "*.ptd",       "*.pt2",
                             "*.keras",       "*.index.json", "*.index.*.json"});
}

bool holdsWeights(const std::filesystem::path& folder) {
    std::error_code unreadable;
    return std::ranges::any_of(listFolder(folder, unreadable), looksLikeWeights);
}

} // namespace ws
