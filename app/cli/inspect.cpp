#include "command.h"
#include "output.h"

#include "analysis/statistics.h"
#include "base/text.h"
#include "model/counts.h"

namespace ws::cli {
namespace {

using AllStatistics = std::vector<Statistics>; // Empty unless asked for.

Json toJson(const Statistics& statistics) {
    const auto moment = [&](double value) { return statistics.finite > 0 ? Json(value) : Json(); };
    return {{"min", moment(statistics.min)},       {"max", moment(statistics.max)}, {"mean", moment(statistics.mean)},
            {"std", moment(statistics.deviation)}, {"zeros", statistics.zeros},     {"nans", statistics.nans},
            {"infs", statistics.infinities}};
}

Json reportJson(const Model& model, const AllStatistics& statistics) {
    Json tensors = Json::array();
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        Json entry{{"name", weight.name},           {"shape", weight.values->shape()}, {"dtype", weight.typeName()},
                   {"bytes", weight.storedBytes()}, {"role", roleName(weight.role)},   {"nested", false}};
        if (!weight.tiedTo.empty()) {
            entry["tied_to"] = weight.tiedTo;
        }
        if (!statistics.empty()) {
            entry["stats"] = toJson(statistics[index]);
        }
        tensors.push_back(std::move(entry));
    }
    const ParameterCounts counts = countParameters(model);
    return {{"format", model.container.format},
            {"parameters",
             {{"total", counts.total},
              {"trainable", counts.trainable},
              {"trainable_basis", counts.trainableBasis},
              {"exact", model.countsAreExact()}}},
            {"tensors", std::move(tensors)}};
}

std::string reportText(const Model& model, const AllStatistics& statistics) {
    std::vector<std::string> titles{"Tensor", "Shape", "Type", "Role", "Size"};
    if (!statistics.empty()) {
        titles.insert(titles.end(), {"Min", "Max", "Mean", "Std", "Zeros", "NaN", "Inf"});
    }
    Table table("llllrrrrrrrr", titles);
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        std::vector<std::string> row{weight.name, formatShape(weight.values->shape()), weight.typeName(),
                                     fmt::format("{}{}", roleName(weight.role), weight.tiedTo.empty() ? "" : " (tied)"),
                                     formatBytes(weight.storedBytes())};
        if (!statistics.empty()) {
            const Statistics& found = statistics[index];
            for (const double moment : {found.min, found.max, found.mean, found.deviation}) {
                row.push_back(found.finite > 0 ? fmt::format("{:.4g}", moment) : "-");
            }
            row.insert(row.end(), {formatCount(found.zeros), formatCount(found.nans), formatCount(found.infinities)});
        }
        table.addRow(row);
    }
    const ParameterCounts counts = countParameters(model);
    return fmt::format("{}\n{} in {} of {}\nParameters  {}{}\nTrainable   {} ({})\n", table.text(),
                       countOf(std::ssize(model.weights), "tensor"), formatBytes(weightFileBytes(model)),
                       model.container.format, formatCount(counts.total),
                       model.countsAreExact() ? "" : " (not exact: see the warning)", formatCount(counts.trainable),
                       counts.trainableBasis == "flags" ? "as the file marks them" : "assumed");
}

void inspect(Job& job, const Arguments& arguments) {
    const ModelPtr model = openAndWarn(job, arguments.text("PATH"));
    AllStatistics statistics;
    if (arguments.has("--stats")) {
        for (const Weight& weight : model->weights) {
            statistics.push_back(statisticsOf(job, *weight.values));
        }
    }
    if (arguments.has("--json")) {
        printJson(reportJson(*model, statistics));
    } else {
        print(reportText(*model, statistics));
    }
}

} // namespace

Command inspectCommand() {
    return {"inspect",
            "List a model's tensors and count its parameters",
            "inspect distilgpt2 --stats",
            {pathOption,
             {"--stats", "", "Read the values, and give statistics for each tensor"},
             jsonOption,
             threadsOption},
            inspect};
}

} // namespace ws::cli
