#include "tokenizer/gguf_tokenizer.h"

#include "formats/gguf/writer.h"
#include "tokenizer/llama_vocabulary.h"
#include "tokenizer/sources.h"

#include <unordered_map>

namespace ws {
namespace {

using Type = LlamaVocabulary::Type;

constexpr std::string_view templatesFolder = "additional_chat_templates/";

bool isTokenizerFile(std::string_view name) {
    return name.starts_with(templatesFolder) ||
           isOneOf(name, {"tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json",
                          "added_tokens.json", "chat_template.jinja", "chat_template.json"});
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
    for (int byte = 0; byte < 256 && !vocabulary.isByteLevel(); ++byte) {
        if (const std::string piece = fmt::format("<0x{:02X}>", byte); !rows.ids.contains(piece)) {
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
    const std::optional<int64_t> end = special.find("eos");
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
                                   {"unknown", special.find("unk")},
                                   {"padding", special.find("pad")}}) {
        if (id) {
            keys.setSize(fmt::format("tokenizer.ggml.{}_token_id", name), *id);
        }
    }
    setOtherEnds(keys, special, end ? end : vocabulary.last, vocabulary);
    keys.setFlag("tokenizer.ggml.add_bos_token", vocabulary.first.has_value());
    keys.setFlag("tokenizer.ggml.add_eos_token", vocabulary.last.has_value());
}

/// By name. Files of their own replace what the config has, as in transformers.
std::map<std::string, std::string> chatTemplates(const Container& container, const SortedJson& config) {
    std::map<std::string, std::string> templates;
    for (const auto& [name, file] : container.sideFiles) {
        if (name == "chat_template.jinja") {
            templates["default"] = contentsOf(file);
        } else if (name.starts_with(templatesFolder) && name.ends_with(".jinja")) {
            templates[fs::path(name).stem().string()] = contentsOf(file);
        }
    }
    if (!templates.empty()) {
        return templates;
    }
    SortedJson stated = config.value("chat_template", SortedJson());
    if (stated.is_null()) {
        stated = jsonFile(container, "chat_template.json").value("chat_template", SortedJson());
    }
    if (stated.is_string()) {
        templates["default"] = stated.get<std::string>();
    } else if (stated.is_array()) {
        for (const SortedJson& named : stated) {
            templates[asText(member(named, "name"))] = asText(member(named, "template"));
        }
    }
    return templates;
}

void setChatTemplates(GgufKeys& keys, const std::map<std::string, std::string>& templates) {
    std::vector<std::string> others;
    for (const auto& [name, text] : templates) {
        if (name == "default") {
            keys.setText("tokenizer.chat_template", text);
        } else {
            keys.setText("tokenizer.chat_template." + name, text);
            others.push_back(name);
        }
    }
    if (!others.empty()) {
        keys.setArray("tokenizer.chat_templates", others);
    }
}

GgufTokenizer withoutTokenizer(const Container& container) {
    for (const char* name : {"vocab.json", "vocab.txt", "tekken.json", "spiece.model"}) {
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

GgufTokenizer convert(const Container& container, const Json& modelConfig, int64_t rowCount) {
    const SideFile* json = sideFile(container, "tokenizer.json");
    const SideFile* model = sideFile(container, "tokenizer.model");
    if (json == nullptr && model == nullptr) {
        return withoutTokenizer(container);
    }
    LlamaVocabulary vocabulary =
        json != nullptr ? llamaVocabularyFromJson(*json) : llamaVocabularyFromSentencePiece(*model, container);
    const TokenizerConfigs configs = readTokenizerConfigs(container);
    addDeclaredTokens(configs, vocabulary);
    const Rows rows = rowsOf(vocabulary, rowCount);
    const SortedJson& config = configs.config;
    const SpecialTokens special{rows, config, configs.specialTokens, modelConfig};
    if (json != nullptr) {
        noteContradictions(config, vocabulary);
    } else {
        applyConfigToSentencePiece(special, vocabulary);
    }
    GgufTokenizer tokenizer;
    GgufKeys keys(tokenizer.keys);
    keys.setText("tokenizer.ggml.model", vocabulary.isByteLevel() ? "gpt2" : "llama");
    keys.setText("tokenizer.ggml.pre", vocabulary.isByteLevel() ? vocabulary.preTokenizer : "default");
    keys.setArray("tokenizer.ggml.tokens", rows.pieces);
    keys.setArray("tokenizer.ggml.token_type", rows.types);
    if (vocabulary.isByteLevel()) {
        keys.setArray("tokenizer.ggml.merges", vocabulary.merges);
    } else {
        keys.setArray("tokenizer.ggml.scores", rows.scores);
        keys.setFlag("tokenizer.ggml.add_space_prefix", vocabulary.addsSpace);
    }
    setSpecialTokens(keys, special, vocabulary);
    setChatTemplates(keys, chatTemplates(container, config));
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
    for (const char* id : {"bos_token_id", "eos_token_id", "unk_token_id", "pad_token_id"}) {
        key.add(modelConfig.value(id, Json()).dump());
    }
    for (const auto& [name, file] : container.sideFiles) {
        if (isTokenizerFile(name)) {
            key.add(name);
            key.add(identityOf(file));
        }
    }
    return job.cache().get(key.finish(), [&] { return convert(container, modelConfig, rows); });
}

} // namespace ws
