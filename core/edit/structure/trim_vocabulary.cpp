#include "base/text.h"
#include "edit/fields.h"
#include "edit/pad/vocabulary.h"
#include "edit/steps.h"
#include "edit/structure/layer_stack.h"
#include "edit/structure/narrowed_tensor.h"
#include "formats/side_files.h"
#include "model/config.h"
#include "model/tokenizer_fit.h"
#include "tokenizer/texts.h"
#include "tokenizer/trimming.h"

namespace ws {
namespace {

bool namesTokens(const std::string& key) {
    return key.ends_with("_token_id") || key.ends_with("_token_ids") || key.ends_with("_token_index") ||
           key.ends_with("_to_id") || isOneOf(key, {"suppress_tokens", "begin_suppress_tokens", "bad_words_ids"});
}

/// Calls `visit` with each number in a config that is a token's id.
void forEachTokenId(Json& value, bool isId, const std::function<void(Json&)>& visit) {
    if (value.is_structured()) {
        for (const auto& [key, item] : value.items()) {
            forEachTokenId(item, isId || namesTokens(key), visit);
        }
    } else if (isId && asSize(&value)) {
        visit(value);
    }
}

/// Those of the model's that exist.
std::map<std::string, Json> configsWithTokens(const Model& model) {
    std::map<std::string, Json> configs;
    for (const char* name : {configFileName, generationConfigFileName}) {
        if (sideFile(model.container, name) != nullptr) {
            configs[name] = readConfig(model, name);
        }
    }
    return configs;
}

/// What a runtime puts around a person's text, whole and word by word: the chat templates and an embedding's prompts.
std::vector<std::string> framingTexts(const Model& model) {
    Json stated{readConfig(model, "config_sentence_transformers.json").value("prompts", Json()),
                readConfig(model, "tokenizer_config.json").value("chat_template", Json()),
                readConfig(model, "chat_template.json")};
    for (const auto& [name, file] : model.container.sideFiles) {
        if (name.ends_with(".jinja")) {
            stated.push_back(asUtf8(contentsOf(file)));
        }
    }
    std::set<std::string> texts;
    for (const Json& item : stated.flatten()) {
        std::string text = asText(&item);
        if (contains(text, "{%") || contains(text, "{{")) {
            // A template takes the roles' names from the messages.
            text += " system user assistant model tool";
        }
        texts.insert(text);
        std::ranges::replace_if(
            text, [](unsigned char letter) { return letter < 0x80 && std::isalpha(letter) == 0; }, ' ');
        std::ranges::move(split(text, ' '), std::inserter(texts, texts.end()));
    }
    texts.insert("\n\n");
    return {texts.begin(), texts.end()};
}

void trimTokens(Draft& draft, const TrimVocabularyStep& step) {
    Model& model = draft.model;
    const TokenTensors vocabulary = findVocabulary(model);
    const std::string text = readProse(step.text);
    const TokenizerPtr tokenizer = fittingTokenizer(draft.job, model);
    const std::vector<TokenId> tokens = tokenizer->encode(draft.job, text);
    std::set<int64_t> needed(tokens.begin(), tokens.end());
    for (const std::string& framing : framingTexts(model)) {
        std::ranges::copy(tokenizer->encode(draft.job, framing), std::inserter(needed, needed.end()));
    }
    std::map<std::string, Json> configs = configsWithTokens(model);
    for (auto& [name, config] : configs) {
        forEachTokenId(config, false, [&](Json& id) { needed.insert(id.get<int64_t>()); });
    }
    const std::vector<int64_t> ids = trimTokenizer(
        model.container, {needed.begin(), needed.lower_bound(vocabulary.size)}, vocabulary.size, step.multiple);
    const auto newId = [&ids](int64_t old) { return std::ranges::lower_bound(ids, old) - ids.begin(); };
    for (auto& [name, config] : configs) {
        forEachTokenId(config, false, [&](Json& id) { id = newId(id.get<int64_t>()); });
        writeConfig(model, config, name);
    }
    recordVocabularySize(model, vocabulary.size, std::ssize(ids));
    const auto kept = std::make_shared<const KeptIndices>(makeKey("kept tokens", ids), std::ssize(ids),
                                                          [own = ids](Job&) { return own; });
    for (const auto& [position, dimension] : vocabulary.members) {
        Weight& weight = model.weights[position];
        draft.unpack(weight);
        weight.values = narrowedTensor(weight.values, {dimension}, kept);
        weight.reference = narrowedTensor(weight.reference, {dimension}, kept);
    }
    if (!std::ranges::equal(fittingTokenizer(draft.job, model)->encode(draft.job, text), tokens, {}, {}, newId)) {
        refuse("its tokenizer would split the text otherwise with fewer tokens");
    }
    dropTrainingState(draft);
    draft.removals.parts.push_back(
        fmt::format("{} of the {}", formatCount(vocabulary.size - std::ssize(ids)), countOf(vocabulary.size, "token")));
    draft.notes.emplace_back("Words that the text lacks are now spelt in smaller pieces, which the model knows less "
                             "well. Tokens have new ids.");
}

} // namespace

std::string TrimVocabularyStep::summary() const {
    return text.empty() ? "Trim the vocabulary" : "Trim the vocabulary to " + fs::path(text).filename().string();
}

void TrimVocabularyStep::validate() const {
    if (text.empty()) {
        fail<UsageError>("Trimming a vocabulary needs a text; give one with the words that the model is to keep.");
    }
    if (multiple < 1 || multiple > INT32_MAX) {
        fail<UsageError>("A vocabulary cannot be a multiple of {}; use a number such as 64.", multiple);
    }
}

void TrimVocabularyStep::write(Json& object) const {
    object["text"] = text;
    if (multiple != 1) {
        object["multiple"] = multiple;
    }
}

void TrimVocabularyStep::read(Fields& fields) {
    text = fields.text("text").value_or("");
    multiple = fields.integer("multiple").value_or(1);
}

void TrimVocabularyStep::describe(Draft& draft) const {
    try {
        trimTokens(draft, *this);
    } catch (const Refusal& reason) {
        failAt(draft.model.container.path, "Weightscope cannot trim its vocabulary, since {}.", reason.what());
    }
}

} // namespace ws
