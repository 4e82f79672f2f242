#include "command.h"
#include "output.h"

#include "analysis/compare/comparison.h"
#include "analysis/statistics/measure.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

using Status = TensorChange::Status;

Json figuresJson(const std::optional<Difference>& difference) {
    Json figures{{"max_abs", nullptr}, {"rmse", nullptr}, {"relative", nullptr}, {"cosine", nullptr}};
    if (!difference) {
        return figures;
    }
    if (difference->isMeasured()) {
        const std::optional<double> cosine = difference->unequal == 0 ? 1 : difference->cosine();
        figures.update({{"max_abs", difference->largest},
                        {"rmse", difference->rmse()},
                        {"relative", difference->relative()},
                        {"cosine", cosine ? Json(*cosine) : Json()}});
    }
    figures.update({{"unequal", difference->unequal}, {"non_finite", difference->nonFinite}});
    return figures;
}

Json sideJson(const Weight* weight) {
    return weight != nullptr
               ? Json{{"name", weight->name}, {"shape", weight->values->shape()}, {"dtype", weight->typeName()}}
               : Json();
}

Json reportJson(const Comparison& comparison) {
    Json tensors = Json::array();
    for (const TensorChange& change : comparison.tensors) {
        const bool isReshaped = change.status == Status::Reshaped;
        Json entry{{"name", change.name}, {"status", statusName(change.status)}};
        entry.update(figuresJson(isReshaped ? std::nullopt : change.difference));
        entry.update({{"before", sideJson(change.before)}, {"after", sideJson(change.after)}});
        if (isReshaped && change.difference) {
            entry["shared"] = figuresJson(change.difference);
        }
        if (!change.remark.empty()) {
            entry["remark"] = change.remark;
        }
        tensors.push_back(std::move(entry));
    }
    return {{"total", figuresJson(comparison.total)}, {"tensors", std::move(tensors)}};
}

std::string reportText(const Comparison& comparison, bool showsAll) {
    Table table("llrrrrl", {"Tensor", "Status", "Change", "Max diff", "RMSE", "Cosine", "Details"});
    for (const TensorChange& change : comparison.tensors) {
        if (showsAll || change.status != Status::Same) {
            const std::array<std::string, 4> figures = change.figures();
            table.addRow({change.name, std::string(statusName(change.status)), figures[0], figures[1], figures[2],
                          figures[3], change.details()});
        }
    }
    table.dropEmptyColumns();
    return (comparison.isSame() && !showsAll ? "" : table.text() + "\n") + comparison.summary() + "\n";
}

void diff(Job& job, const Arguments& arguments) {
    const ModelPtr before = openAndWarn(job, arguments.text("BEFORE"));
    const Comparison comparison = compareModels(job, before, openAndWarn(job, arguments.text("AFTER")));
    for (const std::string& note : comparison.notes) {
        spdlog::info("{}", note);
    }
    if (arguments.has("--json")) {
        printJson(reportJson(comparison));
    } else {
        print(reportText(comparison, arguments.has("--all")));
    }
    if (!comparison.isSame()) {
        throw Found();
    }
}

} // namespace

Command diffCommand() {
    return {"diff",
            "Compare two checkpoints, or a model and its adapter; the status is 3 for a difference",
            "diff distilbert/distilgpt2 fine-tuned",
            {{"BEFORE", "PATH", pathOption.help, Option::Count::Required},
             {"AFTER", "PATH", "Another, of any format", Option::Count::Required},
             {"--all", "", "Also list the tensors that are the same"},
             jsonOption,
             threadsOption},
            diff};
}

} // namespace ws::cli
