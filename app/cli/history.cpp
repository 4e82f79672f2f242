#include "command.h"
#include "output.h"

#include "analysis/compare/run.h"
#include "analysis/statistics/measure.h"

namespace ws::cli {
namespace {

const RunHistory::Track& chosenTrack(const RunHistory& history, const Arguments& arguments) {
    const auto found = std::ranges::find(history.tensors, arguments.text("--tensor"), &RunHistory::Track::name);
    if (arguments.has("--tensor") && found == history.tensors.end()) {
        failAt(arguments.text("RUN"), "no checkpoint has a parameter '{}'; `weightscope inspect` lists the names.",
               arguments.text("--tensor"));
    }
    return arguments.has("--tensor") ? *found : history.whole;
}

Json reportJson(const RunHistory& history, const RunHistory::Track& track) {
    Json steps = Json::array();
    for (size_t step = 0; step < history.steps.size(); ++step) {
        Json entry{{"step", history.steps[step].step}, {"path", history.steps[step].path.string()}};
        for (const RunMeasure& measure : runMeasures()) {
            const std::optional<double> value = measure.of(track.points[step]);
            entry[std::string(measure.key)] = value ? Json(*value) : Json();
        }
        steps.push_back(std::move(entry));
    }
    const auto found = history.divergence();
    return {{"divergence", found ? Json{{"step", history.steps[found->step].step},
                                        {"tensor", history.tensors[found->tensor].name},
                                        {"message", found->description}}
                                 : Json()},
            {"steps", std::move(steps)}};
}

std::string reportText(const RunHistory& history, const RunHistory::Track& track) {
    std::vector<std::string> titles{"Step"};
    for (const RunMeasure& measure : runMeasures()) {
        titles.emplace_back(measure.shortName);
    }
    Table table(std::string(titles.size(), 'r'), titles);
    for (size_t step = 0; step < history.steps.size(); ++step) {
        std::vector<std::string> row{formatCount(history.steps[step].step)};
        for (const RunMeasure& measure : runMeasures()) {
            const std::optional<double> value = measure.of(track.points[step]);
            row.push_back(value ? formatMeasure(*value, measure.unit) : "-");
        }
        table.addRow(std::move(row));
    }
    return table.text() + "\n" + printable(history.summary()) + "\n";
}

void history(Job& job, const Arguments& arguments) {
    const fs::path path = arguments.text("RUN");
    const std::vector<RunStep> steps = fs::exists(path) ? findRunSteps(path) : std::vector<RunStep>();
    if (steps.empty()) {
        failAt(path, "it is no folder with checkpoint-<step> folders; name a run's output folder.");
    }
    const RunHistory found = historyOf(job, steps);
    warnOfAll(found.problems);
    if (arguments.has("--json")) {
        printJson(reportJson(found, chosenTrack(found, arguments)));
    } else {
        print(reportText(found, chosenTrack(found, arguments)));
    }
}

} // namespace

Command historyCommand() {
    return {"history",
            "Follow the weights over a run's checkpoints, and find where it diverged",
            "history runs/sft --tensor model.norm.weight",
            {{"RUN", "PATH", "A folder of checkpoint-<step> folders, or one of those", Option::Count::Required},
             {"--tensor", "NAME", "Follow one parameter, and not all together"},
             jsonOption,
             threadsOption},
            history};
}

} // namespace ws::cli
