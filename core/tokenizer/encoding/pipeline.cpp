#include "tokenizer/encoding/pipeline.h"

#include "architecture/family.h"
#include "formats/folder_names.h"
#include "formats/refusals.h"

namespace ws {
namespace {

/// Most words of a text are repeats, whose tokens are copied from their first occurrence.
class RepeatedWords {
public:
    void encode(const Job& job, const WordModel& model, std::string_view word, std::vector<TokenId>& ids) {
        constexpr size_t longestWord = 64;
        constexpr size_t mostWords = 100'000;
        if (word.size() > longestWord) {
            model(job, word, ids);
            return;
        }
        if (const int32_t known = numbers_.find(word); known != noToken) {
            const auto [start, end] = places_[static_cast<size_t>(known)];
            for (size_t at = start; at < end; ++at) {
                ids.push_back(ids[at]);
            }
            return;
        }
        const size_t start = ids.size();
        model(job, word, ids);
        if (places_.size() < mostWords) {
            numbers_.set(word, static_cast<int32_t>(places_.size()));
            places_.emplace_back(start, ids.size());
        }
    }

private:
    PieceIds numbers_;
    std::vector<std::pair<size_t, size_t>> places_;
};

} // namespace

TokenId Pipeline::checkedId(int64_t id) const {
    if (id < 0 || id >= mostTokens) {
        failUnusableTokenizer(source, "a token has no id from 0 to {}", formatCount(mostTokens - 1));
    }
    return static_cast<TokenId>(id);
}

TokenId Pipeline::setText(int64_t id, std::string text) {
    const auto position = static_cast<size_t>(checkedId(id));
    texts.resize(std::max(texts.size(), position + 1));
    texts[position] = std::move(text);
    return static_cast<TokenId>(id);
}

void Pipeline::addEnd(TokenId id) {
    if (id != noToken && std::ranges::count(ends, id) == 0) {
        ends.push_back(id);
    }
}

std::string Pipeline::normalize(std::string_view text) const {
    constexpr size_t mostGrowth = 64;
    std::string normal(text);
    for (const Normalizer& normalizer : normalizers) {
        normal = normalizer(normal);
        // Steps that each multiply a text would use up any memory, and positions in a word have 32 bits.
        if (normal.size() > std::min<size_t>(mostGrowth * (text.size() + 1), INT32_MAX / 2)) {
            refuseToEncode(source, "its normalizer makes {} of {}", formatBytes(std::ssize(normal)),
                           formatBytes(std::ssize(text)));
        }
    }
    return normal;
}

std::vector<TokenId> Pipeline::encode(const Job& job, std::string_view text) const {
    if (!isValidUtf8(text)) {
        fail("The text is not UTF-8; convert it, or give another.");
    }
    std::vector<TokenId> ids = before;
    // Each splitter hands its words to the next at once, so no list of words is ever held.
    std::vector<WordSink> stages(splitters.size() + 1);
    RepeatedWords words;
    stages.back() = [&](const Word& word) {
        job.throwIfCancelled();
        if (wordsAreIndependent) {
            words.encode(job, model, word.text, ids);
        } else {
            model(job, word.text, ids);
        }
    };
    for (size_t index = 0; index < splitters.size(); ++index) {
        stages[index] = [&, index](const Word& word) { splitters[index](word, stages[index + 1]); };
    }
    const auto encodeStretch = [&](std::string_view stretch, TokenId id) {
        if (id != noToken) {
            ids.push_back(id);
            return;
        }
        const std::string normal = normalize(stretch);
        addedOnceNormal.splitLeftmost(job, normal, [&](std::string_view part, TokenId inner) {
            if (inner != noToken) {
                ids.push_back(inner);
            } else {
                stages.front()({part, stretch.data() == text.data() && part.data() == normal.data()});
            }
        });
    };
    if (matchesLongestFirst) {
        added.splitLongestFirst(job, text, encodeStretch);
    } else {
        added.splitLeftmost(job, text, encodeStretch);
    }
    ids.insert(ids.end(), after.begin(), after.end());
    return ids;
}

std::string Pipeline::textOf(TokenId id) const {
    // The rows that pad an embedding have no text.
    return id >= 0 && id < size() ? texts[static_cast<size_t>(id)] : std::string();
}

void addConfiguredTokens(const TokenizerConfigs& configs, PieceIds& ids, Pipeline& pipeline, bool normalizesAdded) {
    const std::set<std::string> named = namedTokens(configs);
    for (const std::string& piece : named) {
        if (const TokenId id = ids.find(piece); id != noToken) {
            pipeline.added.add({piece, id});
        }
    }
    for (const auto& [stated, token] : numberedTokens(configs)) {
        if (ids.find(token.piece) == noToken) {
            ids.set(token.piece, pipeline.setText(stated, token.piece));
        }
        const bool isNormal = normalizesAdded && !token.isSpecial && !named.contains(token.piece);
        (isNormal ? pipeline.addedOnceNormal : pipeline.added)
            .add({isNormal ? pipeline.normalize(token.piece) : token.piece, ids.find(token.piece), token.stripsLeft,
                  token.stripsRight, token.isSingleWord});
    }
    if (isTrue(member(configs.config, "split_special_tokens"))) {
        refuseToEncode(pipeline.source, "its config sets split_special_tokens");
    }
}

std::string usualTokenizerClass(const Container& container) {
    return asText(
        &familyOf(asText(member(jsonFile(container, configFileName), "model_type"))).fact("/tokenizer/class"));
}

std::string tokenizerClassOf(const Container& container, const TokenizerConfigs& configs) {
    std::string name = asText(member(configs.config, "tokenizer_class"));
    name = name.empty() ? asText(member(jsonFile(container, configFileName), "tokenizer_class")) : name;
    for (const std::string_view end : {"Fast", "Tokenizer"}) {
        name = name.substr(0, name.size() - (name.ends_with(end) ? end.size() : 0));
    }
    return name;
}

std::string usedTokenizerClass(const Container& container, const TokenizerConfigs& configs) {
    const std::string name = tokenizerClassOf(container, configs);
    return name.empty() ? usualTokenizerClass(container) : name;
}

void refuseUnknownSplitting(const fs::path& path, const std::string& className) {
    refuseToEncode(path, "it does not say how text is split, and {}; put the model's tokenizer.json beside it",
                   className.empty() ? "no config names its class" : "the class " + className + " is not implemented");
}

} // namespace ws
