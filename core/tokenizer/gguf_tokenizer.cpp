#include "tokenizer/gguf_tokenizer.h"

#include "architecture/family.h"
#include "formats/folder_names.h"
#include "tokenizer/gguf_chat_templates.h"
#include "tokenizer/llama_vocabulary.h"
#include "tokenizer/sources.h"
#include "tokenizer/tokenizer_file.h"

#include <unordered_map>

namespace ws {
namespace {

using Type = LlamaVocabulary::Type;

/// Where a WordPiece marks the pieces that continue a word, llama.cpp's marks those that start one.
void markWordStarts(const TokenizerConfigs& configs, LlamaVocabulary& vocabulary) {
    for (const char* option : {"do_lower_case", "strip_accents", "tokenize_chinese_chars"}) {
        if (configs.config.value(option, SortedJson()) == false) {
            refuseTokenizer(vocabulary.source, "its config turns {} off, and llama.cpp cannot", option);
        }
    }
    if (!vocabulary.first || !vocabulary.last || !vocabulary.unknown) {
        refuseTokenizer(vocabulary.source, "llama.cpp needs a token before each text, one after it and an unknown one");
    }
    const std::set<std::string> named = namedTokens(configs);
    for (LlamaVocabulary::Entry& entry : vocabulary.entries) {
        if (named.contains(entry.piece)) {
            entry.type = Type::Control;
        } else if (entry.type == Type::Normal && !entry.piece.empty()) {
            const bool continues = entry.piece.size() > 2 && entry.piece.starts_with("##");
            entry.piece = continues ? entry.piece.substr(2) : std::string(spaceMark) + entry.piece;
        }
    }
    vocabulary.notes.emplace_back(
        "llama.cpp keeps separate accents, shortens Korean syllables to their first letter and splits words of over "
        "100 letters, so those get other ids than this tokenizer gives.");
}

bool stripsAsPhi3(const LlamaVocabulary& vocabulary) {
    int needed = 0;
    for (const LlamaVocabulary::Entry& entry : vocabulary.entries) {
        const bool isAdded =
            entry.type == Type::Control || entry.type == Type::UserDefined || entry.type == Type::Unknown;
        if (isAdded && entry.stripsRight != stripsInPhi3(entry.piece)) {
            return false;
        }
        needed += isAdded && (entry.piece == "</s>" || !stripsInPhi3(entry.piece)) ? 1 : 0;
    }
    return needed == 4; // llama.cpp fails to load a model of that name without one of them.
}

void noteMatchingOptions(bool stripsRight, LlamaVocabulary& vocabulary) {
    std::vector<std::string> pieces;
    for (const LlamaVocabulary::Entry& entry : vocabulary.entries) {
        if (entry.matchesOtherwise || (entry.stripsRight && !stripsRight)) {
            pieces.push_back(entry.piece);
        }
    }
    if (!pieces.empty()) {
        vocabulary.notes.push_back(fmt::format("llama.cpp matches added tokens as they are written, so it treats the "
                                               "spaces beside these, or their case, otherwise: {}.",
                                               listSome(pieces)));
    }
}

/// A token for each row of the embedding.
struct Rows {
    std::vector<std::string> pieces;
    std::vector<int32_t> types;
    std::vector<float> scores;
    std::unordered_map<std::string_view, int64_t> ids{};
};

Rows rowsOf(LlamaVocabulary& vocabulary, int64_t count) {
    const auto size = static_cast<size_t>(count);
    Rows rows{std::vector<std::string>(size), std::vector(size, static_cast<int32_t>(Type::Unused)),
              std::vector(size, std::numeric_limits<float>::lowest())};
    std::vector<std::string> beyond;
    for (LlamaVocabulary::Entry& entry : vocabulary.entries) {
        if (const auto id = static_cast<size_t>(entry.id); id < size) {
            rows.pieces[id] = std::move(entry.piece);
            rows.types[id] = static_cast<int32_t>(entry.type);
            rows.scores[id] = entry.score;
        } else if (entry.type == Type::Control || entry.type == Type::UserDefined) {
            beyond.push_back(entry.piece);
        } else {
            failAt(vocabulary.source,
                   "it has a token with the id {}, and the model's embedding only {}; use the model's own tokenizer.",
                   entry.id, countOf(count, "row"));
        }
    }
    if (!beyond.empty()) {
        vocabulary.differences.push_back(fmt::format(
            "The embedding has no rows for these added tokens, so they are left out: {}.", listSome(beyond)));
    }
    rows.ids.reserve(size);
    for (size_t id = 0; id < size; ++id) {
        if (rows.pieces[id].empty()) {
            rows.pieces[id] = fmt::format("[PAD{}]", id);
        }
        if (!rows.ids.emplace(rows.pieces[id], id).second) {
            refuseTokenizer(vocabulary.source, "it has two ids for '{}'", asUtf8(rows.pieces[id]));
        }
    }
    for (int byte = 0; byte < 256 && vocabulary.marksSpaces(); ++byte) {
        // Gemma 2 has the tab itself in place of its byte.
        const bool isToken = byte < 0x80 && rows.ids.contains(std::string(1, static_cast<char>(byte)));
        if (const std::string piece = fmt::format("<0x{:02X}>", byte); !isToken && !rows.ids.contains(piece)) {
            refuseTokenizer(vocabulary.source, "it has no {} to fall back on", piece);
        }
    }
    return rows;
}

/// Finds the tokens with a role, such as "bos", by the name in the tokenizer's configs or else the id in the model's.
struct SpecialTokens {
    const Rows& rows;
    const SortedJson& config;
    const SortedJson& olderConfig;
    const Json& modelConfig;

    std::optional<int64_t> find(const std::string& role) const {
        for (const SortedJson* names : {&config, &olderConfig}) {
            const SortedJson* token = member(*names, (role + "_token").c_str());
            const std::string piece =
                asText(token != nullptr && token->is_object() ? member(*token, "content") : token);
            if (const auto found = rows.ids.find(piece); found != rows.ids.end()) {
                return found->second;
            }
        }
        const Json* stated = member(modelConfig, (role + "_token_id").c_str());
        const auto id = asSize(stated != nullptr && stated->is_array() && !stated->empty() ? &stated->front() : stated);
        return id && *id < std::ssize(rows.pieces) ? id : std::nullopt;
    }
};

/// tokenizer.model leaves these to the config, in which Llama's tokenizer starts every text by default.
void applyConfigToSentencePiece(const SpecialTokens& special, LlamaVocabulary& vocabulary) {
    const SortedJson* starts = member(special.config, "add_bos_token");
    if (starts == nullptr || isTrue(starts)) {
        vocabulary.first = special.find("bos");
    }
    if (isTrue(member(special.config, "add_eos_token"))) {
        vocabulary.last = special.find("eos");
    }
    if (const SortedJson* space = member(special.config, "add_prefix_space"); space != nullptr && space->is_boolean()) {
        vocabulary.addsSpace = isTrue(space);
    }
}

/// Versions of transformers differ in which of the two files they follow.
void noteContradictions(const SortedJson& config, LlamaVocabulary& vocabulary) {
    for (const auto& [key, actual] : {std::pair{"add_bos_token", vocabulary.first.has_value()},
                                      {"add_eos_token", vocabulary.last.has_value()},
                                      {"add_prefix_space", vocabulary.addsSpace}}) {
        if (const SortedJson* stated = member(config, key);
            stated != nullptr && stated->is_boolean() && isTrue(stated) != actual) {
            vocabulary.differences.push_back(
                fmt::format("tokenizer_config.json sets {} to {}, and tokenizer.json does the opposite; the GGUF "
                            "follows tokenizer.json.",
                            key, !actual));
        }
    }
}

/// Besides its end token, a GGUF has two keys for tokens that stop a generation.
void setOtherEnds(GgufKeys& keys, const SpecialTokens& special, std::optional<int64_t> end,
                  LlamaVocabulary& vocabulary) {
    std::vector<std::string_view> freeKeys{"eom", "eot"};
    std::vector<std::string> others;
    for (const Json& stated : special.modelConfig.value("eos_token_id", Json())) {
        const std::optional<int64_t> id = asSize(&stated);
        if (!id || id == end || *id >= std::ssize(special.rows.pieces)) {
            continue;
        }
        if (freeKeys.empty()) {
            others.push_back(special.rows.pieces[static_cast<size_t>(*id)]);
        } else {
            keys.setSize(fmt::format("tokenizer.ggml.{}_token_id", freeKeys.back()), *id);
            freeKeys.pop_back();
        }
    }
    if (!others.empty()) {
        vocabulary.differences.push_back(
            fmt::format("A GGUF names only three end tokens, so llama.cpp may not stop at {}.", listSome(others)));
    }
}

void setSpecialTokens(GgufKeys& keys, const SpecialTokens& special, LlamaVocabulary& vocabulary) {
    const bool isWordPiece = vocabulary.kind == LlamaVocabulary::Kind::WordPiece;
    const std::optional<int64_t> end = isWordPiece ? vocabulary.last : special.find("eos");
    if (std::max(vocabulary.first, vocabulary.last) >= std::ssize(special.rows.pieces)) {
        refuseTokenizer(vocabulary.source, "the embedding has no row for a token that it adds to every text");
    }
    if (vocabulary.last && end && vocabulary.last != end) {
        refuseTokenizer(vocabulary.source, "it ends every text with another token than its eos_token");
    }
    if (!end && !vocabulary.last) {
        vocabulary.differences.emplace_back(
            "No config names an eos_token, so llama.cpp will stop at a token of its own choice.");
    }
    for (const auto& [name, id] : {std::pair{"bos", vocabulary.first ? vocabulary.first : special.find("bos")},
                                   {"eos", end ? end : vocabulary.last},
                                   {"unknown", vocabulary.unknown ? vocabulary.unknown : special.find("unk")},
                                   {"seperator", isWordPiece ? end : special.find("sep")}, // llama.cpp's spelling
                                   {"padding", special.find("pad")},
                                   {"mask", special.find("mask")}}) {
        if (id) {
            keys.setSize(fmt::format("tokenizer.ggml.{}_token_id", name), *id);
        }
    }
    setOtherEnds(keys, special, end ? end : vocabulary.last, vocabulary);
    keys.setFlag("tokenizer.ggml.add_bos_token", vocabulary.first.has_value());
    keys.setFlag("tokenizer.ggml.add_eos_token", vocabulary.last.has_value());
}

GgufTokenizer withoutTokenizer(const Container& container) {
    for (const char* name : {"vocab.json", "tekken.json", "spiece.model"}) {
        if (const SideFile* file = sideFile(container, name)) {
            failAt(file->source, "it does not say how text is split; load the tokenizer in transformers and save it, "
                                 "which writes a tokenizer.json.");
        }
    }
    GgufTokenizer tokenizer;
    GgufKeys(tokenizer.keys).setText("tokenizer.ggml.model", "none");
    tokenizer.differences.emplace_back("The source has no tokenizer, so llama.cpp can run the GGUF only on token ids; "
                                       "put the model's tokenizer.json beside its weights.");
    return tokenizer;
}

/// The tokens, and the algorithm that finds them in a text.
void setVocabularyKeys(GgufKeys& keys, const Rows& rows, const LlamaVocabulary& vocabulary, const Family& family) {
    constexpr std::array kindNames{"gpt2", "llama", "gemma4", "bert"};
    keys.setText("tokenizer.ggml.model", kindNames[static_cast<size_t>(vocabulary.kind)]);
    if (const LlamaSplitting* splitting = vocabulary.splitting) {
        const std::string usual = asText(&family.fact("/tokenizer/gguf_splitting"));
        keys.setText("tokenizer.ggml.pre",
                     std::ranges::count(splitting->names, usual) > 0 ? usual : splitting->names.front());
    } else if (vocabulary.kind != LlamaVocabulary::Kind::Merges) {
        keys.setText("tokenizer.ggml.pre", "default");
    }
    keys.setArray("tokenizer.ggml.tokens", rows.pieces);
    keys.setArray("tokenizer.ggml.token_type", rows.types);
    if (vocabulary.kind == LlamaVocabulary::Kind::Scores) {
        keys.setArray("tokenizer.ggml.scores", rows.scores);
    } else if (vocabulary.kind != LlamaVocabulary::Kind::WordPiece) {
        keys.setArray("tokenizer.ggml.merges", vocabulary.merges);
    }
    if (vocabulary.marksSpaces()) {
        keys.setFlag("tokenizer.ggml.add_space_prefix", vocabulary.addsSpace);
    }
}

void startWithBos(const SpecialTokens& special, LlamaVocabulary& vocabulary) {
    vocabulary.first = special.find("bos");
    if (!vocabulary.first) {
        refuseTokenizer(vocabulary.source, "llama.cpp would start every text with a bos_token, and it has none");
    }
    vocabulary.notes.emplace_back("llama.cpp starts every text with the bos_token, and this tokenizer.json does not.");
}

GgufTokenizer convert(const Job& job, const Container& container, const Json& modelConfig, int64_t rowCount) {
    const std::optional<SideFile> file = findTokenizerFile(container);
    const std::string name = file ? file->source.filename().string() : "";
    const bool isJson = container.sideFiles.contains("tokenizer.json");
    if (!file || (!isJson && !name.starts_with("tokenizer.model") && name != "vocab.txt")) {
        return withoutTokenizer(container);
    }
    const Family& family = familyOf(asText(member(modelConfig, "model_type")));
    LlamaVocabulary vocabulary =
        isJson                ? llamaVocabularyFromJson(job, *file, family.fact("/tokenizer/gguf_kind") == "gemma4")
        : name == "vocab.txt" ? llamaVocabularyFromWordList(*file)
                              : llamaVocabularyFromSentencePiece(*file, container);
    const TokenizerConfigs configs = readTokenizerConfigs(container);
    addDeclaredTokens(configs, vocabulary);
    GgufTokenizer tokenizer;
    tokenizer.stripsAsPhi3 = stripsAsPhi3(vocabulary);
    noteMatchingOptions(tokenizer.stripsAsPhi3, vocabulary);
    if (vocabulary.kind == LlamaVocabulary::Kind::WordPiece) {
        markWordStarts(configs, vocabulary);
    }
    const Rows rows = rowsOf(vocabulary, rowCount);
    const SpecialTokens special{rows, configs.config, configs.specialTokens, modelConfig};
    if (vocabulary.kind == LlamaVocabulary::Kind::Merges && !vocabulary.first) {
        startWithBos(special, vocabulary);
    } else if (isJson) {
        noteContradictions(configs.config, vocabulary);
    } else if (vocabulary.marksSpaces()) {
        applyConfigToSentencePiece(special, vocabulary);
    }
    GgufKeys keys(tokenizer.keys);
    setVocabularyKeys(keys, rows, vocabulary, family);
    setSpecialTokens(keys, special, vocabulary);
    setChatTemplates(keys, container);
    tokenizer.differences = std::move(vocabulary.differences);
    tokenizer.notes = std::move(vocabulary.notes);
    for (const Property& key : tokenizer.keys) {
        tokenizer.encodedBytes += key.encoded().size();
    }
    return tokenizer;
}

} // namespace

std::shared_ptr<const GgufTokenizer> ggufTokenizerOf(Job& job, const Container& container, const Json& modelConfig,
                                                     int64_t rows) {
    KeyBuilder key;
    key.add(makeKey("gguf tokenizer", container.path.string(), rows));
    for (const char* role : {"bos", "eos", "unk", "sep", "pad", "mask"}) {
        key.add(modelConfig.value(fmt::format("{}_token_id", role), Json()).dump());
    }
    key.add(asText(member(modelConfig, "model_type")));
    for (const auto& [name, file] : container.sideFiles) {
        if (isTokenizerFileName(name) || isChatTemplateFile(name)) {
            key.add(name);
            key.add(identityOf(file));
        }
    }
    return job.cache().get(key.finish(), [&] { return convert(job, container, modelConfig, rows); });
}

} // namespace ws
