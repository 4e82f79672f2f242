#include "tokenizer/tokenizer_file.h"

#include "base/error.h"
#include "base/fast_json.h"
#include "base/paths.h"
#include "formats/folder_names.h"
#include "formats/meta.h"
#include "tokenizer/sources.h"

namespace ws {
namespace {

Key keyOf(const SideFile& file) {
    return makeKey("side file", file.source.string(), identityOf(file));
}

} // namespace

std::optional<SideFile> findTokenizerFile(const Container& container) {
    for (const char* glob : {"tokenizer.json", "tokenizer.model", "spiece.model", "tokenizer.model.v[0-9]*",
                             "vocab.json", "*.tiktoken", "vocab.txt", "tekken.json"}) {
        for (const auto& [name, file] : container.sideFiles) {
            if (matchesGlob(glob, name)) {
                return file;
            }
        }
    }
    // Meta's download of Llama 2 has one tokenizer above the folders of all sizes.
    if (const SideFile* params = sideFile(container, metaParamsFileName)) {
        std::error_code unreadable;
        const fs::path above = fs::absolute(params->source, unreadable).lexically_normal().parent_path().parent_path();
        if (isFile(above / "tokenizer.model")) {
            return SideFile{above / "tokenizer.model"};
        }
    }
    return std::nullopt;
}

TokenizerFormat formatOfTokenizer(const std::string& bytes, const fs::path& path) {
    if (bytes.empty()) {
        failDamaged(path, "it is empty");
    }
    if (isTiktoken(bytes, path)) {
        return TokenizerFormat::Tiktoken;
    }
    // SentencePiece's first token is a field 1, within a field 1. Both tags are the byte of a line feed.
    if (bytes.size() > 2 && bytes[0] == '\n' && bytes[2] == '\n' && !isValidUtf8(bytes)) {
        return TokenizerFormat::SentencePiece;
    }
    if (path.extension() == ".txt") {
        return TokenizerFormat::WordList;
    }
    if (path.extension() != ".json" && !bytes.starts_with('{')) {
        return TokenizerFormat::SentencePiece;
    }
    const FastJson document(bytes, path);
    if (document.root()["config"].is_object() && document.root()["vocab"].is_array()) {
        return TokenizerFormat::Tekken;
    }
    const bool isVocabulary = !document.root()["model"].is_object() && path.filename() != "tokenizer.json" &&
                              (path.filename() == "vocab.json" ||
                               (document.root().size() > 0 && document.root().begin().value().is_number()));
    return isVocabulary ? TokenizerFormat::VocabJson : TokenizerFormat::Stages;
}

std::vector<Token> readFileTokens(TokenizerFormat format, std::string bytes, const fs::path& path,
                                  const Container& container) {
    std::vector<Token> tokens = format == TokenizerFormat::Stages      ? readTokenizerJson(std::move(bytes), path)
                                : format == TokenizerFormat::VocabJson ? readVocabJson(std::move(bytes), path)
                                : format == TokenizerFormat::WordList  ? readVocabText(bytes, path)
                                                                       : readTokenizerModel(bytes, path);
    if (tokens.empty()) {
        failDamaged(path, "it holds no tokens");
    }
    if (format != TokenizerFormat::Stages) {
        applyTokenizerConfigs(container, tokens);
    }
    return tokens;
}

Key tokenizerKey(const Container& container) {
    KeyBuilder key;
    key.add(container.path.string());
    for (const Property& property : container.properties) {
        if ((property.key.starts_with("tokenizer.ggml.") || property.key == "general.name") && property.encoded) {
            key.add(makeKey(property.key, property.encoded()));
        }
    }
    for (const auto& [name, file] : container.sideFiles) {
        if (isTokenizerFileName(name) || isOneOf(name, {configFileName, metaParamsFileName})) {
            key.add(keyOf(file));
        }
    }
    if (const std::optional<SideFile> file = findTokenizerFile(container)) {
        key.add(keyOf(*file));
    }
    return key.finish();
}

} // namespace ws
