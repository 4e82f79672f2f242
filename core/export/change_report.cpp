#include "export/change_report.h"

#include "base/read_failure.h"
#include "base/text.h"
#include "inference/network.h"
#include "model/counts.h"
#include "tokenizer/tokenizer_file.h"

namespace ws {

std::string removalText(const Model& source, const EditedModel& edited) {
    const Removals& removals = edited.removals;
    if (removals.parameters == 0) {
        return {};
    }
    return fmt::format("{}{}{} ({})", join(removals.parts, "; "), removals.parts.empty() ? "" : ": ",
                       countOf(removals.parameters, "parameter"),
                       formatPercent(removals.parameters, countParameters(source).total));
}

std::optional<double> reportedError(const EditedModel& edited, size_t index, const Change& change) {
    const bool onlyLostEntries = edited.removals.entries.contains(index) && change.squaredError == 0;
    return onlyLostEntries ? std::nullopt : std::optional(change.rmse());
}

bool hasValueTotals(const EditedModel& edited, const Outcome& outcome) {
    return outcome.alteredCount > 0 && (edited.removals.parameters == 0 || outcome.alteredTotal.squaredError > 0);
}

bool isLossy(const EditedModel& edited, const Outcome& outcome) {
    return edited.removals.parameters > 0 || outcome.alteredTotal.squaredError > 0;
}

bool canMeasureOutput(Job& job, const Model& source, const Model& edited) {
    if (!findTokenizerFile(source.container) && !source.container.format->isSelfContained) {
        return false;
    }
    try {
        networkOf(job, source);
        networkOf(job, edited);
        return true;
    } catch (const ReadFailure&) {
        throw;
    } catch (const Error&) {
        return false;
    }
}

} // namespace ws
