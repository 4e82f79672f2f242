#include "tokenizer/transformers_tokenizer.h"

#include "tokenizer/byte_level.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/sentencepiece.h"
#include "tokenizer/sources.h"
#include "tokenizer/texts.h"
#include "tokenizer/tokenizer_file.h"
#include "tokenizer/tokenizer_json_writer.h"
#include "tokenizer/word_patterns.h"

namespace ws {
namespace {

struct DescribedTokenizer {
    Pipeline pipeline; ///< The source's own, which the result is checked against
    BpeDescription bpe{};
    std::map<std::string, TokenId> roles{}; ///< By transformers' name, such as "eos"
    std::string_view splitting{};
};

void describeTokens(const std::vector<Token>& tokens, DescribedTokenizer& described) {
    BpeDescription& bpe = described.bpe;
    for (const Token& token : tokens) {
        if (!isValidUtf8(token.piece)) {
            failAt(described.pipeline.source, "token {} is not UTF-8, which a tokenizer.json cannot hold.", token.id);
        }
        // llama.cpp gives an empty token this name.
        bpe.pieces.push_back(token.piece.empty() ? fmt::format("[EMPTY_{}]", token.id) : token.piece);
        if (token.kind == token_kind::added) {
            bpe.notSpecial.insert(static_cast<TokenId>(token.id));
        } else if (token.kind == token_kind::unknown) {
            bpe.unknown = described.roles["unk"] = static_cast<TokenId>(token.id);
        }
    }
}

/// llama.cpp takes the first rank of a merge that is listed twice, and tokenizers the last.
std::vector<BpeDescription::Pair> distinctGgufMerges(const Container& container) {
    std::vector<BpeDescription::Pair> merges;
    PieceIds seen;
    for (const Json& stated : wholeGgufValue(container, "tokenizer.ggml.merges")) {
        if (const std::string merge = asText(&stated); seen.find(merge) == noToken) {
            seen.set(merge, 0);
            const size_t space = merge.find(' ', 1);
            merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
        }
    }
    return merges;
}

void describeGgufRoles(const Container& container, DescribedTokenizer& described) {
    const BpeDescription& bpe = described.bpe;
    if (bpe.patterns.empty() && bpe.pieces.size() > 2) {
        described.roles.insert({{"bos", 1}, {"eos", 2}}); // llama.cpp's defaults for SentencePiece
    }
    for (const auto& [key, role] : {std::pair{"bos", "bos"}, {"eos", "eos"}, {"unknown", "unk"}, {"padding", "pad"}}) {
        const auto id = asSize(ggufValue(container, fmt::format("tokenizer.ggml.{}_token_id", key)));
        if (id && *id < std::ssize(bpe.pieces)) {
            described.roles[role] = static_cast<TokenId>(*id);
        }
    }
}

DescribedTokenizer describeGgufTokenizer(const Job& job, const Container& container) {
    DescribedTokenizer described{ggufPipeline(container)};
    std::vector<Token> tokens = readGgufTokens(container);
    // Converters make these up for the rows that pad the embedding.
    while (!tokens.empty() && tokens.back().kind == token_kind::unused &&
           tokens.back().piece == fmt::format("[PAD{}]", tokens.back().id)) {
        tokens.pop_back();
    }
    describeTokens(tokens, described);
    BpeDescription& bpe = described.bpe;
    bpe.added = described.pipeline.added.all();
    if (asText(ggufValue(container, "tokenizer.ggml.model")) == "gpt2") {
        const LlamaSplitting& splitting = ggufSplitting(container);
        described.splitting = splitting.names.front();
        bpe.patterns = splitting.patterns;
        bpe.ignoresMerges = splitting.ignoresMerges;
        bpe.merges = distinctGgufMerges(container);
    } else {
        const Json* addsSpace = ggufValue(container, "tokenizer.ggml.add_space_prefix");
        bpe.addsSpace = addsSpace == nullptr || *addsSpace != false;
        std::vector<float> scores;
        for (const Json& score : wholeGgufValue(container, "tokenizer.ggml.scores")) {
            scores.push_back(static_cast<float>(asNumber(&score).value_or(0)));
        }
        scores.resize(bpe.pieces.size());
        bpe.merges = mergesByScore(job, bpe.pieces, scores);
    }
    describeGgufRoles(container, described);
    return described;
}

DescribedTokenizer describeSentencePiece(const Job& job, std::string_view bytes, const fs::path& path,
                                         const Container& container) {
    DescribedTokenizer described{sentencePiecePipeline(bytes, path, container)};
    const SentencePieceModel model = readSentencePiece(bytes, path);
    if (model.algorithm != SentencePieceModel::Algorithm::Bpe || model.squeezesSpaces || model.rewritesText() ||
        !model.fallsBackOnBytes) {
        failAt(path, "only a BPE model that falls back on bytes and does not normalize text is translated.");
    }
    describeTokens(model.tokens, described);
    BpeDescription& bpe = described.bpe;
    for (const Token& token : model.tokens) {
        const auto id = static_cast<TokenId>(token.id);
        if (isOneOf(token.kind, {token_kind::special, token_kind::added, token_kind::unknown})) {
            bpe.added.push_back({token.piece, id});
        }
        if (token.piece == model.firstPiece || token.piece == model.lastPiece) {
            described.roles[token.piece == model.firstPiece ? "bos" : "eos"] = id;
        }
    }
    bpe.addsSpace = model.addsSpace;
    bpe.merges = mergesByScore(job, bpe.pieces, model.scores);
    return described;
}

DescribedTokenizer describeTiktoken(const Job& job, std::string_view bytes, const fs::path& path,
                                    const Container& container) {
    DescribedTokenizer described{tiktokenPipeline(bytes, path, container)};
    const Pipeline& pipeline = described.pipeline;
    BpeDescription& bpe = described.bpe;
    bpe.added = pipeline.added.all();
    std::ranges::transform(pipeline.texts, std::back_inserter(bpe.pieces), toByteLevel);
    std::vector<float> scores(bpe.pieces.size() - bpe.added.size());
    for (size_t rank = 0; rank < scores.size(); ++rank) {
        scores[rank] = -static_cast<float>(rank);
    }
    bpe.merges = mergesByScore(job, bpe.pieces, scores);
    bpe.patterns = {llama3Words};
    bpe.ignoresMerges = true;
    described.roles = {{"bos", pipeline.before.front()}, {"eos", pipeline.ends.front()}};
    return described;
}

DescribedTokenizer describeTokenizerFile(const Job& job, const SideFile& file, const Container& container) {
    const std::string bytes = contentsOf(file);
    const TokenizerFormat format = formatOfTokenizer(bytes, file.source);
    if (format != TokenizerFormat::SentencePiece && format != TokenizerFormat::Tiktoken) {
        failAt(file.source, "only SentencePiece's and tiktoken's files are translated.");
    }
    return (format == TokenizerFormat::Tiktoken ? describeTiktoken : describeSentencePiece)(job, bytes, file.source,
                                                                                            container);
}

/// Merges cannot express every set of scores. Some converters, for one, gave all tokens the same score.
void requireSameIds(const Job& job, const Pipeline& source, const std::string& tokenizerJson) {
    const Pipeline written = jsonPipeline(tokenizerJson, source.source, Container());
    const std::string sample =
        std::string(builtInEvaluationText()) + "def f(x):\n        return x[10] + 2024  # né, 中文\n";
    if (written.encode(job, sample) != source.encode(job, sample)) {
        failAt(source.source, "no list of merges gives the tokens that its scores give.");
    }
}

TransformersTokenizer asTransformersFiles(const Job& job, DescribedTokenizer described) {
    const Pipeline& pipeline = described.pipeline;
    BpeDescription& bpe = described.bpe;
    bpe.before = pipeline.before;
    bpe.after = pipeline.after;
    TransformersTokenizer files{tokenizerJsonText(bpe), Json::object(), pipeline.ends, described.splitting};
    requireSameIds(job, pipeline, files.tokenizerJson);
    // A model's own class would put its usual steps in place of those in tokenizer.json.
    files.config = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                    {"clean_up_tokenization_spaces", false},
                    {"model_input_names", Json::array({"input_ids", "attention_mask"})}};
    // Where transformers imposes a class, a role that is left out would get that class's token, with a new id.
    for (const char* key : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
        files.config[key] = nullptr;
    }
    for (const auto& [role, id] : described.roles) {
        // transformers takes a named token out of every text, which would change the ids if it is an ordinary one.
        if (role == "eos" || std::ranges::count(bpe.added, id, &AddedToken::id) > 0) {
            files.config[role + "_token"] = bpe.piece(id);
        }
    }
    return files;
}

} // namespace

std::shared_ptr<const TransformersTokenizer> transformersTokenizerOf(Job& job, const Container& container) {
    const bool isGguf = hasGgufTokens(container);
    const std::optional<SideFile> file = isGguf ? std::nullopt : findTokenizerFile(container);
    if (!isGguf && (!file || container.sideFiles.contains("tokenizer.json"))) {
        return nullptr;
    }
    return job.cache().get(makeKey("transformers tokenizer", tokenizerKey(container)), [&] {
        return asTransformersFiles(job, file ? describeTokenizerFile(job, *file, container)
                                             : describeGgufTokenizer(job, container));
    });
}

Json ggufChatTemplates(const Container& container) {
    const std::string key = "tokenizer.chat_template";
    Json templates = Json::array();
    for (const Property& property : container.properties) {
        if (property.key == key || property.key.starts_with(key + ".")) {
            templates.push_back({{"name", property.key == key ? "default" : property.key.substr(key.size() + 1)},
                                 {"template", wholeGgufValue(container, property.key)}});
        }
    }
    if (templates.size() == 1 && templates[0]["name"] == "default") {
        return templates[0]["template"];
    }
    return templates.empty() ? Json() : templates;
}

} // namespace ws
