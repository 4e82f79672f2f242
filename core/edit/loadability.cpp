#include "edit/loadability.h"

#include "analysis/health/checks.h"
#include "model/config.h"
#include "model/parts.h"

namespace ws {
namespace {

/// Empty if there is none.
std::string firstConfigError(Job& job, const Model& model) {
    for (const Finding& finding : health::findConfigMismatches(job, {model, {}})) {
        if (finding.severity == Severity::Error) {
            return finding.tensor.empty() ? finding.message : finding.tensor + ": " + finding.message;
        }
    }
    return "";
}

/// mlx-lm knows which layers slide only by the period of those that do not.
void statePeriodOfWindows(Model& model, const Architecture& architecture) {
    const int64_t depth = architecture.depthOf(Stack::Layers);
    int64_t period = 1;
    while (period <= depth && architecture.windowOf(period - 1) > 0) {
        ++period;
    }
    for (int64_t layer = 0; layer < depth; ++layer) {
        if (period > depth || (architecture.windowOf(layer) > 0) != ((layer + 1) % period != 0)) {
            failAt(model.container.path,
                   "mlx-lm needs full attention in every nth layer and in no other; drop whole periods of layers.");
        }
    }
    writeConfig(model, architecture.with("sliding_window_pattern", period).wholeConfig(readConfig(model)));
}

} // namespace

void warnIfIncomplete(Draft& draft, const Model& source) {
    if (source.container.format->isSplitByRank && !source.countsAreExact()) {
        draft.fitsConfig = false;
    } else if (draft.fitsConfig && !source.translation && !firstConfigError(draft.job, source).empty()) {
        if (const std::string error = firstConfigError(draft.job, draft.model); !error.empty()) {
            draft.warnings.push_back("The source does not fit its config, and so neither does the export. " + error);
            draft.fitsConfig = false;
        }
    }
}

void fitToMlx(Draft& draft) {
    Model& model = draft.model;
    const auto isMlxs = [](const Weight& weight) { return weight.packing && weight.packing->isMlx(); };
    const std::optional<Architecture> architecture =
        std::ranges::any_of(model.weights, isMlxs) ? architectureOf(model) : std::nullopt;
    if (!architecture || architecture->family().fact("/mlx").is_null()) {
        return;
    }
    const Family& family = architecture->family();
    const std::string activation = asText(&family.fact("/mlx/activation"));
    int64_t window = 0;
    for (int64_t layer = 0; layer < architecture->depthOf(Stack::Layers); ++layer) {
        window = std::max(window, architecture->windowOf(layer));
        if (architecture->value("activation", layer) != (activation.empty() ? "silu" : activation)) {
            failAt(model.container.path, "mlx-lm would use another activation than its config names.");
        }
        for (const Json& need : family.fact("/mlx/needs")) {
            if (!architecture->holds(asText(&need.at(0)), layer)) {
                failAt(model.container.path, "mlx-lm would compute another model, since it needs {}.",
                       asText(&need.at(1)));
            }
        }
    }
    if (!family.fact("/mlx/sliding_rope_base").is_null()) {
        statePeriodOfWindows(model, *architecture);
    } else if (window > 0 && window < architecture->size("$max_position_embeddings")) {
        writeConfig(model, architecture->with("max_position_embeddings", window).wholeConfig(readConfig(model)));
        draft.warnings.push_back(fmt::format(
            "mlx-lm has no sliding window for this model, so its context is cut to {} tokens. Give it no more.",
            window));
    }
}

} // namespace ws
