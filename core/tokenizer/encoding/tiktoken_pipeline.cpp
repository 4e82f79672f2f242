#include "architecture/family.h"
// A tiktoken file only ranks tokens. The pattern and the special tokens are in the code that loads it, which is known
// for Meta's Llama 3.

#include "formats/folder_names.h"
#include "formats/meta.h"
#include "formats/refusals.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/sources.h"
#include "tokenizer/word_patterns.h"

namespace ws {
namespace {

constexpr int64_t llama3Ranks = 128'000;
constexpr int64_t llama3Specials = 256;

/// Llama 3.1 gave names to three that were reserved, and numbers the rest anew.
std::vector<std::string> specialTokens(bool isLlama31) {
    std::vector<std::string> names(llama3Specials);
    names[0] = "begin_of_text";
    names[1] = "end_of_text";
    names[6] = "start_header_id";
    names[7] = "end_header_id";
    names[9] = "eot_id";
    if (isLlama31) {
        names[4] = "finetune_right_pad_id";
        names[8] = "eom_id";
        names[10] = "python_tag";
    }
    int reserved = 0;
    for (std::string& name : names) {
        name = fmt::format("<|{}|>", name.empty() ? fmt::format("reserved_special_token_{}", reserved++) : name);
    }
    return names;
}

bool hasScaledRope(const SortedJson& params, const SortedJson& config) {
    return isTrue(member(params, "use_scaled_rope")) ||
           std::ranges::any_of(std::array{"rope_scaling", "rope_parameters"}, [&](const char* key) {
               const SortedJson* rope = member(config, key);
               return rope != nullptr && asText(member(*rope, "rope_type")) == "llama3";
           });
}

} // namespace

Pipeline tiktokenPipeline(std::string_view text, const fs::path& path, const Container& container) {
    const std::vector<Token> tokens = readTokenizerModel(text, path);
    const int64_t count = std::ssize(tokens);
    const SortedJson params = metaParams(container);
    const SortedJson config = jsonFile(container, configFileName);
    const std::string type = asText(member(config, "model_type"));
    const SortedJson& settings = type.empty() ? params : config;
    const bool leavesRoomForSpecials = asSize(member(settings, "vocab_size")) == count + llama3Specials;
    const bool mayBeLlama3 = type.empty() || isTrue(&familyOf(type).fact("/tokenizer/may_be_llama3"));
    if (!mayBeLlama3 || count > llama3Ranks || (count != llama3Ranks && !leavesRoomForSpecials)) {
        refuseToEncode(path,
                       "a tiktoken list does not say how text is split, and this one of {} is not known to be "
                       "Llama 3's; put the model's tokenizer.json beside it",
                       countOf(count, "token"));
    }
    Pipeline pipeline(path);
    pipeline.name = fmt::format("tiktoken ({})", path.filename().string());
    ScoredPieces pieces;
    pieces.ids.reserve(tokens.size());
    pieces.scores.resize(tokens.size());
    for (const Token& token : tokens) {
        if (token.id >= count || token.text.empty() || !pipeline.textOf(static_cast<TokenId>(token.id)).empty()) {
            failUnusableTokenizer(path, "its ranks are not those from 0 to {}, each for one token", count - 1);
        }
        pieces.ids.set(toByteLevel(token.text), pipeline.setText(token.id, token.text));
        pieces.scores[static_cast<size_t>(token.id)] = -static_cast<float>(token.id);
    }
    for (int byte = 0; byte < 256; ++byte) {
        if (pieces.ids.find(toByteLevel(std::string(1, static_cast<char>(byte)))) == noToken) {
            failUnusableTokenizer(path, "it has no token for the byte {}", byte);
        }
    }
    for (const std::string& name : specialTokens(hasScaledRope(params, config))) {
        const TokenId id = pipeline.setText(pipeline.size(), name);
        pipeline.added.add({name, id});
        if (isOneOf(name, {"<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"})) {
            pipeline.addEnd(id);
        }
    }
    pipeline.before.push_back(static_cast<TokenId>(count));
    pipeline.splitters = {splitBy(TextPattern::ofKnownRegex(llama3Words)), spellBytes()};
    pipeline.model = bpeByScores(std::move(pieces), true);
    return pipeline;
}

} // namespace ws
