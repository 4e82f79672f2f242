#include "tokenizer/transformers_tokenizer.h"

#include "tokenizer/byte_level.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/sentencepiece.h"
#include "tokenizer/sources.h"
#include "tokenizer/spaces.h"
#include "tokenizer/texts.h"
#include "tokenizer/tokenizer_file.h"
#include "tokenizer/tokenizer_json_writer.h"
#include "tokenizer/word_patterns.h"

namespace ws {
namespace {

struct DescribedTokenizer {
    Pipeline pipeline; ///< The source's own, which the result is checked against
    TokenizerDescription description{};
    std::map<std::string, TokenId> roles{}; ///< By transformers' name, such as "eos"
    std::string_view splitting{};
};

void describeTokens(const std::vector<Token>& tokens, DescribedTokenizer& described) {
    TokenizerDescription& description = described.description;
    for (const Token& token : tokens) {
        if (!isValidUtf8(token.piece)) {
            failAt(described.pipeline.source, "token {} is not UTF-8, which a tokenizer.json cannot hold.", token.id);
        }
        // llama.cpp gives an empty token this name.
        description.pieces.push_back(token.piece.empty() ? fmt::format("[EMPTY_{}]", token.id) : token.piece);
        if (token.kind == token_kind::added) {
            description.notSpecial.insert(static_cast<TokenId>(token.id));
        } else if (token.kind == token_kind::unknown) {
            description.unknown = described.roles["unk"] = static_cast<TokenId>(token.id);
        }
    }
}

void describeGgufRoles(const Container& container, DescribedTokenizer& described) {
    const TokenizerDescription& description = described.description;
    for (const auto& [key, role] :
         {std::pair{"bos", "bos"}, {"eos", "eos"}, {"unknown", "unk"}, {"padding", "pad"}, {"mask", "mask"}}) {
        const auto id = asSize(ggufValue(container, fmt::format("tokenizer.ggml.{}_token_id", key)));
        if (id && *id < std::ssize(description.pieces)) {
            described.roles[role] = static_cast<TokenId>(*id);
        }
    }
}

void describeGgufScores(const Job& job, const Container& container, DescribedTokenizer& described) {
    TokenizerDescription& description = described.description;
    const Json* addsSpace = ggufValue(container, "tokenizer.ggml.add_space_prefix");
    description.addsSpace = addsSpace == nullptr || *addsSpace != false;
    std::vector<float> scores;
    for (const Json& score : wholeGgufValue(container, "tokenizer.ggml.scores")) {
        scores.push_back(static_cast<float>(asNumber(&score).value_or(0)));
    }
    scores.resize(description.pieces.size());
    description.merges = mergesByScore(job, description.pieces, scores);
    if (description.pieces.size() > 2) {
        described.roles.insert({{"bos", 1}, {"eos", 2}}); // llama.cpp's defaults
    }
}

/// llama.cpp marks the pieces that start a word, and tokenizers those that continue one.
void describeGgufWordPiece(DescribedTokenizer& described) {
    TokenizerDescription& description = described.description;
    description.isWordPiece = true;
    std::vector<bool> isAdded(description.pieces.size());
    for (const AddedToken& token : description.added) {
        isAdded.at(static_cast<size_t>(token.id)) = true;
    }
    for (size_t id = 0; id < isAdded.size(); ++id) {
        // Early converters left the mark off every piece in brackets.
        std::string& piece = description.pieces[id];
        if (isAdded[id] || (piece.size() > 2 && piece.starts_with('[') && piece.ends_with(']'))) {
            continue;
        }
        if (piece.starts_with(spaceMark) && piece != spaceMark) {
            piece.erase(0, spaceMark.size());
        } else {
            piece.insert(0, "##");
        }
    }
    std::map<std::string, TokenId>& roles = described.roles;
    roles.erase("bos");
    roles.erase("eos");
    roles.insert({{"cls", described.pipeline.before.front()},
                  {"sep", described.pipeline.after.front()},
                  {"unk", 100},
                  {"pad", 0}});
    description.unknown = roles["unk"];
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
    TokenizerDescription& description = described.description;
    description.added = described.pipeline.added.all();
    describeGgufRoles(container, described);
    const std::string kind = asText(ggufValue(container, "tokenizer.ggml.model"));
    if (kind == "gpt2") {
        const LlamaSplitting& splitting = ggufSplitting(container);
        described.splitting = splitting.names.front();
        description.patterns = splitting.patterns;
        description.ignoresMerges = splitting.ignoresMerges;
        description.merges = ggufMerges(container);
    } else if (kind == "gemma4") {
        description.merges = ggufMerges(container);
        // llama.cpp cuts a text around its line feeds first.
        std::erase_if(description.merges, [](const TokenizerDescription::Pair& merge) {
            return merge.first.ends_with('\n') != merge.second.starts_with('\n');
        });
    } else if (kind == "bert") {
        describeGgufWordPiece(described);
    } else {
        describeGgufScores(job, container, described);
    }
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
    TokenizerDescription& description = described.description;
    for (const Token& token : model.tokens) {
        const auto id = static_cast<TokenId>(token.id);
        if (isOneOf(token.kind, {token_kind::special, token_kind::added, token_kind::unknown})) {
            description.added.push_back({token.piece, id});
        }
        if (token.piece == model.firstPiece || token.piece == model.lastPiece) {
            described.roles[token.piece == model.firstPiece ? "bos" : "eos"] = id;
        }
    }
    description.addsSpace = model.addsSpace;
    description.merges = mergesByScore(job, description.pieces, model.scores);
    return described;
}

DescribedTokenizer describeTiktoken(const Job& job, std::string_view bytes, const fs::path& path,
                                    const Container& container) {
    DescribedTokenizer described{tiktokenPipeline(bytes, path, container)};
    const Pipeline& pipeline = described.pipeline;
    TokenizerDescription& description = described.description;
    description.added = pipeline.added.all();
    std::ranges::transform(pipeline.texts, std::back_inserter(description.pieces), toByteLevel);
    std::vector<float> scores(description.pieces.size() - description.added.size());
    for (size_t rank = 0; rank < scores.size(); ++rank) {
        scores[rank] = -static_cast<float>(rank);
    }
    description.merges = mergesByScore(job, description.pieces, scores);
    description.patterns = {llama3Words};
    description.ignoresMerges = true;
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
        std::string(builtInEvaluationText()) + "def f(x):\n        return x[10] + 2024  # né, 中文\n\n\n";
    if (written.encode(job, sample) != source.encode(job, sample)) {
        failAt(source.source, "no list of merges gives the tokens that its scores give.");
    }
}

TransformersTokenizer asTransformersFiles(const Job& job, DescribedTokenizer described) {
    const Pipeline& pipeline = described.pipeline;
    TokenizerDescription& description = described.description;
    description.before = pipeline.before;
    description.after = pipeline.after;
    TransformersTokenizer files{tokenizerJsonText(description), Json::object(), pipeline.ends, described.splitting};
    requireSameIds(job, pipeline, files.tokenizerJson);
    // A model's own class would put its usual steps in place of those in tokenizer.json.
    files.config = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                    {"clean_up_tokenization_spaces", false},
                    {"model_input_names", Json::array({"input_ids", "attention_mask"})}};
    if (description.isWordPiece) {
        files.config["model_input_names"] = Json::array({"input_ids", "token_type_ids", "attention_mask"});
    }
    // Where transformers imposes a class, a role that is left out would get that class's token, with a new id.
    for (const char* key : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
        files.config[key] = nullptr;
    }
    for (const auto& [role, id] : described.roles) {
        // transformers takes a named token out of every text, which would change the ids if it is an ordinary one.
        if (role == "eos" || std::ranges::count(description.added, id, &AddedToken::id) > 0) {
            files.config[role + "_token"] = description.piece(id);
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

} // namespace ws
