#include "analysis/health/checks.h"

#include "model/dimensions.h"
#include "model/tokenizer_fit.h"
#include "tokenizer/survey.h"

namespace ws::health {

Findings findTokenizerMisfit(Job& job, const HealthContext& context) {
    // One rank of several may hold only a slice of the embedding.
    if (!context.model.countsAreExact()) {
        return {};
    }
    try {
        const std::optional<Misfit> misfit = findMisfit(job, context.model);
        if (!misfit) {
            return {};
        }
        return {{misfit->isHarmless ? Severity::Warning : Severity::Error, "The tokenizer " + misfit->reason}};
    } catch (const FileChanged&) {
        throw;
    } catch (const Error& error) {
        return {{Severity::Warning, fmt::format("The tokenizer is not checked. {}", error.what())}};
    }
}

CheckReach reachOfTokenizerCheck(Job& job, const Model& model) {
    using enum CheckReach::Kind;
    if (!model.countsAreExact()) {
        return {Nothing, "the tensors that are here may not be the whole model"};
    }
    if (std::ranges::none_of(model.weights, isTokenEmbeddingName, &Weight::name) &&
        !statedDimensions(model).contains(Dimension::Vocabulary)) {
        return {NotApplicable, "it has no token embedding"};
    }
    try {
        return !surveyTokenizer(job, model.container) ? CheckReach{Nothing, "it has no tokenizer"}
               : embeddingRows(model) == 0 ? CheckReach{Nothing, "no embedding is known to have a row for each token"}
                                           : CheckReach();
    } catch (const FileChanged&) {
        throw;
    } catch (const Error&) {
        return {Nothing, "its tokenizer cannot be read"};
    }
}

} // namespace ws::health
