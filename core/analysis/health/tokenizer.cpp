#include "analysis/health/checks.h"

#include "model/tokenizer_fit.h"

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

} // namespace ws::health
