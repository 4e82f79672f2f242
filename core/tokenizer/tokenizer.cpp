#include "tokenizer/tokenizer.h"

#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/sources.h"
#include "tokenizer/tokenizer_file.h"

namespace ws {
namespace {

[[noreturn]] void failWithoutTokenizer(const Container& container) {
    if (container.format->isSelfContained) {
        failAt(container.path, "it has no tokenizer; make the GGUF from a folder that has the model's tokenizer.json.");
    }
    failAt(container.path, "it has no tokenizer; put the model's tokenizer.json or tokenizer.model in its folder{}.",
           container.isFolder ? "" : ", and open that");
}

Pipeline readPipeline(const Container& container) {
    if (hasGgufTokens(container)) {
        return ggufPipeline(container);
    }
    const std::optional<SideFile> file = findTokenizerFile(container);
    if (!file) {
        failWithoutTokenizer(container);
    }
    std::string bytes = contentsOf(*file);
    switch (formatOfTokenizer(bytes, file->source)) {
    case TokenizerFormat::Stages:
        return jsonPipeline(std::move(bytes), file->source, container);
    case TokenizerFormat::VocabJson:
        return mergesPipeline(std::move(bytes), file->source, container);
    case TokenizerFormat::SentencePiece:
        return sentencePiecePipeline(bytes, file->source, container);
    case TokenizerFormat::Tiktoken:
        return tiktokenPipeline(bytes, file->source, container);
    case TokenizerFormat::Tekken:
        refuseToEncode(file->source,
                       "Mistral's own format is not implemented; put the model's tokenizer.json beside it");
    case TokenizerFormat::WordList:
        break;
    }
    return wordListPipeline(bytes, file->source, container);
}

} // namespace

TokenizerPtr openTokenizer(Job& job, const Container& container) {
    job.throwIfCancelled();
    return job.cache().get(makeKey("tokenizer", tokenizerKey(container)), [&] { return readPipeline(container); });
}

} // namespace ws
