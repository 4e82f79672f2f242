#include "model/tokenizer_fit.h"

#include "formats/meta.h"
#include "model/config.h"
#include "model/dimensions.h"
#include "tokenizer/survey.h"

namespace ws {
namespace {

using Kind = TokenizerSurvey::Kind;

bool isDecoder(const Model& model) {
    return model.container.format->hasMetaNames() ||
           (model.family != nullptr && isTrue(&model.family->fact("/engine")));
}

/// The name of a family whose published tokenizer is byte-level. Empty for any other.
std::string byteLevelFamilyOf(const Model& model, int64_t rows) {
    constexpr int64_t llama3Rows = 128'256;
    constexpr double llama3RopeBase = 500'000;
    const Family& family = familyOf(model.modelType);
    if (std::string name = asText(&family.fact("/tokenizer/byte_level")); !name.empty()) {
        return name;
    }
    const bool isMetas = model.container.format->hasMetaNames();
    const Json settings = isMetas ? metaParams(model.container) : readConfig(model);
    const bool isLlama3 = rows == llama3Rows || asSize(member(settings, "bos_token_id")) == 128'000 ||
                          (isMetas && asNumber(member(settings, "rope_theta")) == llama3RopeBase);
    return isLlama3 && (isMetas || isTrue(&family.fact("/tokenizer/may_be_llama3"))) ? "Llama 3" : "";
}

/// Why a tokenizer that is small enough is still another model's. Empty if nothing says so.
std::string whyForeign(const Model& model, const TokenizerSurvey& tokenizer, int64_t rows) {
    const Json config = readConfig(model);
    // People train these architectures with tokenizers of every kind, and the model's config then names the class.
    if (tokenizer.kind == Kind::WordPiece && !contains(asText(member(config, "tokenizer_class")), "Bert")) {
        return "is a decoder, which takes BPE or SentencePiece";
    }
    // One that fills the embedding is taken for the model's own, and so is one whose size is not known.
    if (tokenizer.size == 0 || tokenizer.size >= rows - rows / 10) {
        return {};
    }
    if (const std::string family = byteLevelFamilyOf(model, rows);
        tokenizer.kind == Kind::SentencePiece && !family.empty()) {
        return fmt::format("is a {}, which takes byte-level BPE", family);
    }
    for (const auto& [key, verb] : {std::pair{"bos_token_id", "starts"}, {"eos_token_id", "ends"}}) {
        if (const int64_t id = asSize(member(config, key)).value_or(0); id >= tokenizer.size && id < rows) {
            return fmt::format("{} a text with token {}", verb, id);
        }
    }
    return {};
}

/// Stands before a tokenizer that has more tokens than the embedding has rows.
class Bounded final : public Tokenizer {
public:
    Bounded(TokenizerPtr whole, int64_t rows, fs::path path)
        : whole_(std::move(whole)), rows_(rows), path_(std::move(path)) {}

    std::string description() const override { return whole_->description(); }
    int64_t size() const override { return rows_; }
    std::string textOf(TokenId id) const override { return whole_->textOf(id); }

    std::vector<TokenId> encode(const Job& job, std::string_view text) const override {
        std::vector<TokenId> ids = whole_->encode(job, text);
        if (const auto beyond = std::ranges::find_if(ids, [&](TokenId id) { return id >= rows_; });
            beyond != ids.end()) {
            failAt(path_,
                   "its tokenizer, {} with {}, gives the text '{}', token {}, and the model's embedding has only {}; "
                   "pad the vocabulary, or use the model's own tokenizer.",
                   description(), countOf(whole_->size(), "token"), asUtf8(textOf(*beyond)), *beyond,
                   countOf(rows_, "row"));
        }
        return ids;
    }

    std::vector<TokenId> endTokens() const override {
        std::vector<TokenId> ids = whole_->endTokens();
        std::erase_if(ids, [&](TokenId id) { return id >= rows_; });
        return ids;
    }

private:
    TokenizerPtr whole_;
    int64_t rows_;
    fs::path path_;
};

} // namespace

int64_t embeddingRows(const Model& model) {
    if (model.isAdapter) {
        return 0;
    }
    const int64_t stated = statedDimensions(model)[Dimension::Vocabulary];
    int64_t rows = 0;
    for (const Weight& weight : model.weights) {
        const Shape& shape = weight.values->shape();
        if (weight.role == Role::Embedding && !weight.isDropped && isTokenEmbeddingName(weight.name) &&
            shape.size() == 2) {
            rows = std::max(rows, shape[0]);
        }
    }
    return isDecoder(model) || rows == stated ? rows : 0;
}

std::optional<Misfit> findMisfit(Job& job, const Model& model) {
    const int64_t rows = embeddingRows(model);
    const std::shared_ptr<const TokenizerSurvey> tokenizer = rows > 0 ? surveyTokenizer(job, model.container) : nullptr;
    if (!tokenizer) {
        return std::nullopt;
    }
    const std::string foreign = isDecoder(model) ? whyForeign(model, *tokenizer, rows) : "";
    if (foreign.empty() && tokenizer->size <= rows) {
        return std::nullopt;
    }
    const std::string both = fmt::format("it is {} of {}, and the {}{}model has an embedding of {}",
                                         tokenizer->description, countOf(tokenizer->size, "token"), model.modelType,
                                         model.modelType.empty() ? "" : " ", countOf(rows, "row"));
    if (foreign.empty() && tokenizer->ordinarySize <= rows) {
        return Misfit{fmt::format("has special tokens that the model cannot take: {}.", both), true};
    }
    return Misfit{fmt::format("does not fit the model: {}{}{}; use the model's own tokenizer.", both,
                              foreign.empty() ? "" : " and ", foreign)};
}

TokenizerPtr fittingTokenizer(Job& job, const Model& model) {
    if (const std::optional<Misfit> misfit = findMisfit(job, model); misfit && !misfit->isHarmless) {
        failAt(model.container.path, "its tokenizer {}", misfit->reason);
    }
    TokenizerPtr tokenizer = openTokenizer(job, model.container);
    const int64_t rows = embeddingRows(model);
    return rows > 0 && tokenizer->size() > rows ? std::make_shared<const Bounded>(tokenizer, rows, model.container.path)
                                                : tokenizer;
}

} // namespace ws
