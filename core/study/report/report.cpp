#include "study/report/report.h"

#include "analysis/pictures/depth_profile.h"
#include "compute/loader.h"
#include "export/plan.h"
#include "formats/stores/stores.h"
#include "model/counts.h"
#include "model/dimensions.h"
#include "study/diagram/diagram.h"
#include "study/report/chart.h"
#include "study/report/privacy.h"

#include <cmath>

namespace ws {
namespace {

// The policy is a second guard: even markup that got through could run or fetch nothing.
constexpr std::string_view pageStart = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 14px/1.5 Inter, Helvetica, Arial, sans-serif; color: #191d26; background: #fff; max-width: 960px;
       margin: 32px auto; padding: 0 16px; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 0 } h2 { font-size: 18px; margin: 36px 0 8px; border-bottom: 1px solid #dde0e7 }
h3 { font-size: 14px; margin: 20px 0 4px } p, dt, th, summary { color: #5a6375 } p { margin: 6px 0 }
dl { display: flex; flex-wrap: wrap; gap: 8px 28px } dt { font-size: 12px } dd { margin: 0; font-weight: 600 }
svg { max-width: 100%; height: auto } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: 4px 8px; border-bottom: 1px solid #eef0f3 }
th { font-size: 12px; font-weight: 500 } .r { text-align: right } .r, .n { white-space: nowrap }
.best { background: #e2f5e9 } .error { background: #fdecea } .warning { background: #fff3d6 }
pre { background: #f3f4f7; padding: 10px; border-radius: 6px; font-size: 12px; white-space: pre-wrap }
</style>
)";

/// All text enters the page through this class, which escapes it.
class HtmlPage {
public:
    void open(std::string_view tag, std::string_view kind = "") {
        html_ += kind.empty() ? fmt::format("<{}>", tag) : fmt::format("<{} class=\"{}\">", tag, kind);
    }
    void close(std::string_view tag) { html_ += fmt::format("</{}>", tag); }

    void add(std::string_view tag, std::string_view text, std::string_view kind = "") {
        open(tag, kind);
        const std::vector<std::string> lines = tag == "pre" ? split(text, '\n') : std::vector{std::string(text)};
        for (const std::string& line : lines) {
            html_ += escapedMarkup(line) + (lines.size() > 1 ? "\n" : "");
        }
        close(tag);
    }

    /// `alignments` has a letter for each cell: 'r' for right, 'n' for no wrapping, or 'l'.
    void addRow(std::string_view tag, std::string_view alignments, const std::vector<std::string>& cells,
                std::string_view kind = "") {
        open("tr", kind);
        for (size_t cell = 0; cell < cells.size(); ++cell) {
            add(tag, cells[cell], alignments.substr(cell, 1));
        }
        html_ += "</tr>\n";
    }

    void add(const VectorDrawing& drawing, std::string_view title) { html_ += svgOf(drawing, title); }
    const std::string& html() const { return html_; }

private:
    std::string html_{pageStart};
};

Chart qualityChart(const ExperimentComparison& comparison, size_t firstNumber) {
    const MainFigure figure = rankingFigureOf(comparison.original());
    const auto megabytes = [](int64_t bytes) { return static_cast<double>(bytes) / 1e6; };
    Chart chart{"Size, MB", figure.name, {{"Best", 2, true}, {"Other recipes", 0, false}, {"Original", 1, false}}};
    for (size_t index = 0; const Experiment& experiment : comparison.experiments) {
        chart.series[comparison.isBest[index] ? 0 : 1].points.push_back(
            {megabytes(experiment.bytes), figure.of(experiment.edited), std::to_string(firstNumber + index)});
        ++index;
    }
    std::ranges::sort(chart.series[0].points, {}, &ChartSeries::Point::x);
    chart.series[2].points.push_back({megabytes(comparison.originalBytes()), figure.original, "Original"});
    std::erase_if(chart.series, [](const ChartSeries& series) { return series.points.empty(); });
    return chart;
}

std::string baselineText(const Baseline& original) {
    return original.task == ModelTask::Language
               ? fmt::format("perplexity {} ± {}", formatPerplexity(original.perplexity.value),
                             formatStandardError(original.perplexity.standardError))
           : original.accuracy ? "accuracy " + formatAgreement(*original.accuracy)
                               : "";
}

class ReportWriter {
public:
    ReportWriter(Job& job, const ReportContents& contents) : job_(job), contents_(contents), model_(*contents.model) {}

    std::string write() {
        const std::string title = modelTitle(model_.container.path);
        page_.add("title", title + " – Weightscope report");
        page_.close("head");
        page_.open("body");
        page_.add("h1", title);
        addSummary();
        addStructure();
        addShares();
        page_.add("h2", "Health");
        if (contents_.readsValues) {
            addFindings();
            addDepthChart();
        } else {
            page_.add("p", "Not checked: the values were not read.");
        }
        addExperiments();
        addRecipes();
        page_.close("body");
        page_.close("html");
        model_.requireUnchanged();
        return page_.html() + "\n";
    }

private:
    std::string cleaned(const std::string& message, const std::vector<fs::path>& others = {}) const {
        return contents_.showsPrivate ? message : withoutFolders(message, model_, others);
    }
    Recipe cleaned(const Recipe& recipe) const { return contents_.showsPrivate ? recipe : withoutPrivateParts(recipe); }
    std::string titleOf(Experiment experiment) const {
        experiment.recipe = cleaned(experiment.recipe);
        return experiment.title();
    }

    void addSummary() {
        page_.add("p", contents_.showsPrivate ? model_.container.path.string() : "A report by Weightscope");
        const ParameterCounts counts = countParameters(model_);
        std::vector<Fact> facts{
            {model_.countsAreExact() ? "Parameters" : "Parameters (uncertain)", formatCount(counts.total)}};
        if (counts.active && counts.active != counts.total) {
            facts.push_back({"Active", formatCount(*counts.active)});
        }
        facts.push_back({"Tensors", formatCount(std::ssize(model_.weights))});
        facts.push_back({"On disk", formatBytes(weightFileBytes(model_))});
        std::ranges::move(describeArchitecture(model_), std::back_inserter(facts));
        page_.open("dl");
        for (const Fact& fact : facts) {
            page_.open("div");
            page_.add("dt", fact.label);
            page_.add("dd", cleaned(fact.value));
            page_.close("div");
        }
        page_.close("dl");
        if (const std::string figures = contents_.original ? baselineText(*contents_.original) : ""; !figures.empty()) {
            page_.add("p", fmt::format("On the data that was given, it has {}.", figures));
        }
    }

    void addStructure() {
        const StructurePtr structure = structureOf(job_, contents_.model);
        page_.add("h2", "Structure");
        page_.add("p",
                  fmt::format("{}. A block's figures are totals over its repeats.{}",
                              structure->figuresOf(structure->root),
                              structure->isOrderInferred ? " The order is inferred from the tensors' names." : ""));
        page_.add(Diagram(structure, {structure, ColourBy::Part, {}}, {}, usualDiagramWidth).drawing(),
                  "The structure");
    }

    void addShares() {
        constexpr size_t mostShares = 12;
        const std::vector<Share> shares = breakDown(model_, Grouping::Module);
        const int64_t total = countParameters(model_).total;
        page_.add("h3", shares.size() > mostShares ? "The largest modules" : "Modules");
        page_.open("table");
        page_.addRow("th", "lrrr", {"Module", "Parameters", "Share", "Size"});
        for (const Share& share : std::span(shares).first(std::min(shares.size(), mostShares))) {
            page_.addRow("td", "lrrr",
                         {share.name, formatCount(share.parameters), formatPercent(share.parameters, total),
                          formatBytes(share.bytes)});
        }
        page_.close("table");
    }

    void addFindings() {
        constexpr size_t mostFindings = 200;
        const std::vector<Finding> findings = checkHealth(job_, model_);
        const auto count = [&](Severity severity) {
            return std::ranges::count(findings, severity, &Finding::severity);
        };
        page_.add(
            "p",
            fmt::format("The checks found {}, {} and {}.{}", countOf(count(Severity::Error), "error"),
                        countOf(count(Severity::Warning), "warning"), countOf(count(Severity::Info), "note"),
                        findings.size() > mostFindings ? fmt::format(" These are the {} gravest.", mostFindings) : ""));
        for (const CheckResult& result : resultsOf(job_, model_, findings)) {
            if (result.reach.leavesDoubt()) {
                page_.add("p", cleaned(result.omission()));
            }
        }
        if (findings.empty()) {
            return;
        }
        // Notes are common in sound models, and would bury the rest.
        const bool isFolded = findings.front().severity == Severity::Info;
        page_.open(isFolded ? "details" : "div");
        page_.add(isFolded ? "summary" : "h3", "Findings");
        page_.open("table");
        page_.addRow("th", "nll", {"Severity", "Tensor", "Finding"});
        for (const Finding& finding : std::span(findings).first(std::min(findings.size(), mostFindings))) {
            const std::string_view severity = severityName(finding.severity);
            page_.addRow("td", "nll", {std::string(severity), finding.tensor, cleaned(finding.message)}, severity);
        }
        page_.close("table");
        page_.close(isFolded ? "details" : "div");
    }

    void addDepthChart() {
        const auto scan = std::make_shared<ModelScan>(contents_.model);
        try {
            scan->run(job_);
        } catch (const Error& error) {
            page_.add("p", "Some tensors are not plotted. " + cleaned(error.what()));
        }
        Chart chart{"Layer", "Standard deviation of the weights", {}, true};
        for (const DepthLine& line :
             depthLines(kindsByDepth(model_), KindGroup::Weights, {contents_.model, scan}, Measure::Deviation)) {
            ChartSeries& series = chart.series.emplace_back(ChartSeries{line.label, chart.series.size(), true});
            for (size_t at = 0; at < line.depths.size(); ++at) {
                series.points.push_back({line.depths[at], line.values[at]});
            }
        }
        if (!chart.series.empty()) {
            page_.add("h3", "By depth");
            page_.add(drawChart(chart, usualDiagramWidth), chart.yTitle);
        }
    }

    void addExperiments() {
        if (!contents_.comparisons.empty()) {
            page_.add("h2", "Experiments");
            page_.add("p", fmt::format("Only results on the same data are compared. {}", meaningOfBest));
        }
        for (size_t number = 1; const ExperimentComparison& comparison : contents_.comparisons) {
            const std::string figures = baselineText(comparison.original());
            page_.add("h3", "On " + comparison.description(contents_.showsPrivate));
            page_.add("p", fmt::format("The original takes {}{}.", formatBytes(comparison.originalBytes()),
                                       figures.empty() ? "" : ", and has " + figures));
            page_.add(drawChart(qualityChart(comparison, number), usualDiagramWidth), "Quality against size");
            const std::vector<ExperimentColumn> columns = experimentColumns(comparison.original());
            const std::string alignments = "nl" + std::string(columns.size(), 'r') + "n";
            std::vector<std::string> cells{"", "Recipe"};
            std::ranges::transform(columns, std::back_inserter(cells), &ExperimentColumn::title);
            cells.emplace_back();
            page_.open("table", "experiments");
            page_.addRow("th", alignments, cells);
            for (size_t index = 0; const Experiment& experiment : comparison.experiments) {
                const bool isBest = comparison.isBest[index++];
                cells = {std::to_string(number++), titleOf(experiment)};
                for (const ExperimentColumn& column : columns) {
                    cells.push_back(column.text(experiment));
                }
                cells.emplace_back(isBest ? "Best" : "");
                page_.addRow("td", alignments, cells, isBest ? "best" : "");
            }
            page_.close("table");
            for (size_t row = number - comparison.experiments.size();
                 const Experiment& experiment : comparison.experiments) {
                for (const std::string& warning : experiment.warnings) {
                    page_.add("p", fmt::format("On {}: {}", row, cleaned(warning, experiment.recipe.inputs())));
                }
                ++row;
            }
        }
    }

    void addRecipe(const std::string& heading, const std::string& note, const Recipe& recipe) {
        const Recipe shown = cleaned(recipe);
        page_.add("h3", heading);
        page_.add("p", note);
        page_.open("ol");
        for (const std::string& step : shown.summaries()) {
            page_.add("li", step);
        }
        page_.close("ol");
        page_.open("details");
        page_.add("summary", "As a recipe file");
        page_.add("pre", recipeText({shown}));
        page_.close("details");
    }

    void addRecipes() {
        if (!contents_.comparisons.empty() || !contents_.recipes.empty()) {
            page_.add("h2", "Recipes");
        }
        for (size_t number = 1; const ExperimentComparison& comparison : contents_.comparisons) {
            for (const Experiment& experiment : comparison.experiments) {
                addRecipe(fmt::format("{}. {}", number++, titleOf(experiment)),
                          fmt::format("{}: {}.", formatBytes(experiment.bytes),
                                      describeDamage(experiment.edited, experiment.original)),
                          experiment.recipe);
            }
        }
        for (const auto& [name, recipe, reason] : contents_.recipes) {
            const Recipe aimed{recipe.steps, recipe.targetFor(model_), recipe.keepsMasks};
            const int64_t bytes = planExport(applyRecipe(job_, model_, aimed, previewBackend()), aimed.target).bytes();
            addRecipe(name, fmt::format("{}. Not evaluated: {}", formatBytes(bytes), cleaned(reason, recipe.inputs())),
                      recipe);
        }
    }

    Job& job_;
    const ReportContents& contents_;
    const Model& model_;
    HtmlPage page_;
};

} // namespace

std::string reportHtml(Job& job, const ReportContents& contents) {
    return ReportWriter(job, contents).write();
}

} // namespace ws
