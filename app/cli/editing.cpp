#include "editing.h"

#include "name_report.h"
#include "output.h"

#include "base/staging.h"
#include "base/text.h"
#include "compute/backend.h"
#include "compute/loader.h"
#include "export/change_report.h"
#include "export/destination.h"
#include "export/export_job.h"
#include "export/writer.h"
#include "formats/folder_names.h"
#include "inference/encoders/encoder_network.h"
#include "model/counts.h"
#include "study/tradeoff.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

Json reportJson(const ExportPlan& plan, const Outcome& outcome, const std::vector<LoadingLine>& loading,
                const fs::path& output) {
    Json tensors = Json::array();
    for (size_t index = 0; index < outcome.weights.size(); ++index) {
        const Weight& weight = plan.edited.model.weights[index];
        if (weight.isDropped) {
            continue;
        }
        const Change change = outcome.weights[index].change.value_or(Change());
        const std::optional<double> error = reportedError(plan.edited, index, change);
        tensors.push_back({{"name", weight.name},
                           {"shape", weight.values->shape()},
                           {"dtype", weight.writtenTypeName()},
                           {"edited", outcome.weights[index].edited},
                           {"rmse", error ? Json(*error) : Json()},
                           {"zeros", weight.values->whyUnreadable().empty() ? Json(change.zeros) : Json()},
                           {"lost_zeros", change.lostZeros},
                           {"bits", bitsOf(weight)}});
        if (const auto cut = plan.edited.removals.entries.find(index); cut != plan.edited.removals.entries.end()) {
            tensors.back()["removed"] = cut->second;
        }
        if (!weight.wantedType.empty()) {
            tensors.back()["falls_back_from"] = weight.wantedType;
        }
    }
    Json load = Json::object();
    for (const LoadingLine& each : loading) {
        load[each.runtime] = each.line;
    }
    Json report{{"device", plan.edited.device()},
                {"bytes", plan.bytes()},
                {"total_bytes", plan.totalBytes()},
                {"side_files", plan.sideFileBytes()},
                {"left_behind", plan.leftBehind},
                {"bits_per_weight", bitsPerParameter(plan.edited.model)},
                {"load", std::move(load)},
                {"tensors", std::move(tensors)},
                {"removed", {{"parts", plan.edited.removals.parts}, {"parameters", plan.edited.removals.parameters}}},
                {"dropped", droppedNames(plan.edited)},
                {"renamed", renamedJson(plan.edited)}};
    if (plan.mmproj) {
        report["mmproj"] = {{"path", output.empty() ? Json() : Json(asUtf8(mmprojPathFor(output).string()))},
                            {"bytes", plan.mmproj->bytes()}};
    }
    return report;
}

std::string uneditedText(const Model& source, const ExportPlan& plan) {
    const auto packed = [](const Model& model) { return std::ranges::count_if(model.weights, &Weight::isQuantized); };
    const int64_t decoded = packed(source) - packed(plan.edited.model);
    return decoded > 0 ? fmt::format("Decoded {}, with the same values\n", countOf(decoded, "tensor"))
                       : "No tensor is edited.\n";
}

std::string tableText(const EditedModel& edited, const Outcome& outcome) {
    Table table("lllrrrr", {"Tensor", "Shape", "Type", "Bits", "Removed", "Zeros", "RMSE"});
    for (size_t index = 0; index < outcome.weights.size(); ++index) {
        const Weight& weight = edited.model.weights[index];
        if (const Outcome::Entry& entry = outcome.weights[index]; entry.edited && entry.change) {
            const auto cut = edited.removals.entries.find(index);
            const std::optional<double> error = reportedError(edited, index, *entry.change);
            const bool showsError = error && (*error > 0 || edited.removals.parameters == 0);
            table.addRow({weight.name, formatShape(weight.values->shape()), typeWithFallBack(weight),
                          fmt::format("{:.2f}", bitsOf(weight)),
                          cut != edited.removals.entries.end()
                              ? formatPercent(cut->second, cut->second + entry.change->elements)
                              : "",
                          formatPercent(entry.change->zeros, entry.change->elements),
                          showsError ? fmt::format("{:.3e}", *error) : ""});
        }
    }
    table.dropEmptyColumns();
    return table.text();
}

std::string reportText(const Model& source, const ExportPlan& plan, const Outcome& outcome) {
    const bool anyEdited = std::ranges::any_of(outcome.weights, &Outcome::Entry::edited);
    std::string text = anyEdited ? tableText(plan.edited, outcome) + "\n" : "";
    text += anyEdited || !plan.edited.names.empty() ? nameChangesText(plan.edited) : uneditedText(source, plan);
    const std::string removed = removalText(source, plan.edited);
    text += removed.empty() ? "" : "Removed " + removed + "\n";
    if (const Change& total = outcome.alteredTotal; hasValueTotals(plan.edited, outcome)) {
        text += fmt::format("Values  changed in {}, on {}: {} zeros, RMSE {:.3e}{}\n",
                            countOf(outcome.alteredCount, "tensor"), plan.edited.device(),
                            formatPercent(total.zeros, total.elements), total.rmse(),
                            removed.empty() ? "" : " in what is kept");
    }
    if (plan.mmproj) {
        text += fmt::format("Vision  {} of the size is an mmproj file beside the GGUF\n",
                            formatBytes(plan.mmproj->bytes()));
    }
    return text + fmt::format("Size    {}, from {}: {:.2f} bits a weight\n", formatBytes(plan.bytes()),
                              formatBytes(weightFileBytes(source)), bitsPerParameter(plan.edited.model));
}

/// How to measure what an edit did to the output. `command` is empty if Weightscope cannot.
struct Measuring {
    std::string command;
    std::string advice;
};

Measuring measuringFor(Job& job, const Arguments& arguments, const Model& source, const ExportPlan& plan,
                       bool keepsMasks) {
    if (!canMeasureOutput(job, source, plan.edited.model)) {
        return {"", "Weightscope cannot run it beside the original, so compare the two on your own data."};
    }
    const bool isRunnable =
        !arguments.has("--dry-run") && !keepsMasks && plan.format().layout != TargetFormat::Layout::Source;
    const std::string recipe = arguments.text("--save-recipe", arguments.text("--recipe"));
    const std::optional<ExampleKind> kind = exampleKindOf(source);
    const std::string command =
        fmt::format("weightscope eval {}{} {}", quotedForShell(arguments.text("PATH")),
                    !kind                        ? ""
                    : kind == ExampleKind::Texts ? " --table FILE"
                                                 : " --images DIR",
                    isRunnable ? "--against " + quotedForShell(arguments.text("--output"))
                               : "--recipe " + (recipe.empty() ? "FILE" : quotedForShell(recipe)));
    return {command, fmt::format("To measure it{}: {}",
                                 isRunnable || !recipe.empty() ? "" : ", add --save-recipe FILE and run", command)};
}

struct OutputReport {
    Json json{};
    std::string line{};
};

OutputReport outputReport(const std::optional<HeldOutDamage>& heldOut, const Measuring* unmeasured) {
    if (heldOut) {
        const Damage& damage = heldOut->damage;
        Json json{{"measured", true}, {fmt::format("{}s", heldOut->unit), heldOut->count}};
        json.update(damage.cosine ? Json{{"cosine", *damage.cosine}}
                                  : Json{{"kl", damage.meanDivergence}, {"top1_agreement", damage.topAgreement}});
        return {std::move(json), "Output  " + heldOut->text() + "\n"};
    }
    if (unmeasured == nullptr) {
        return {};
    }
    return {
        {{"measured", false}, {"command", unmeasured->command.empty() ? Json() : Json(asUtf8(unmeasured->command))}},
        "Output  not measured. " + printable(unmeasured->advice) + "\n"};
}

std::string endingText(const ExportPlan& plan, const fs::path& output, const std::vector<LoadingLine>& loading) {
    std::string text = "Wrote   " + printable(output.string()) +
                       (plan.mmproj ? " and " + printable(mmprojPathFor(output).string()) : "") + ": " +
                       plan.sizeText() + "\n";
    for (const LoadingLine& each : loading) {
        text += "Load    " + printable(each.line) + "\n";
    }
    return text;
}

int64_t shardBytesFrom(const Arguments& arguments) {
    constexpr int64_t megabyte = 1'000'000;
    const int64_t bytes = arguments.bytes("--shard-mb", megabyte).value_or(defaultShardBytes);
    if (bytes < megabyte) {
        fail<UsageError>("--shard-mb takes a size in megabytes, from 1.");
    }
    return bytes;
}

/// The recipe is saved last, and must not take the place of anything just exported.
void requireApartFromExport(const fs::path& recipePath, const fs::path& output, const ExportPlan& plan) {
    const std::string inside = resolvedPath(recipePath).lexically_relative(resolvedPath(output)).string();
    const bool isMmproj = plan.mmproj && resolvedPath(recipePath) == resolvedPath(mmprojPathFor(output));
    if (inside == "." || isMmproj || (staysInFolder(inside) && isLoadedFile(inside)) ||
        plan.sideFiles.contains(inside)) {
        fail<UsageError>("--save-recipe names a file of the export; give the recipe a name of its own.");
    }
}

} // namespace

Options editingOptions(const Options& own) {
    Options options{pathOption,
                    {"-o,--output", "OUT", "A .safetensors, .pt, .pth, .bin, .ckpt or .gguf file, or a model folder"}};
    options.insert(options.end(), own.begin(), own.end());
    options.insert(options.end(),
                   {{"--dry-run", "", "Report the size and error, and write no model"},
                    {"--no-measure", "", "Do not measure a calibrated model on held-out data"},
                    {"--save-recipe", "FILE", "Save these edits for `apply`"},
                    {"--shard-mb", "N", "The largest shard of a folder, in megabytes or such as 2GB (default: 5000)"},
                    deviceOption,
                    forceOption,
                    jsonOption,
                    threadsOption});
    return options;
}

Options selectingOptions(Options own) {
    own.push_back({"--only", "GLOB", "Take only the tensors that match (repeatable)", Option::Count::Repeated});
    own.push_back({"--skip", "GLOB", "Leave the tensors that match (repeatable)", Option::Count::Repeated});
    return editingOptions(own);
}

CalibrationSettings calibrationFrom(const Arguments& arguments) {
    return {arguments.text("--text"), arguments.integer("--context"), arguments.has("--text-only"),
            arguments.text("--table"), arguments.text("--images")};
}

Selection selectionFrom(const Arguments& arguments) {
    return {arguments.list("--only"), arguments.list("--skip")};
}

void runRecipe(Job& job, const Arguments& arguments, Recipe recipe, const std::optional<RecipeOrigin>& origin) {
    const bool dryRun = arguments.has("--dry-run");
    const bool replace = arguments.has("--force");
    const fs::path output = arguments.text("--output");
    const fs::path recipePath = arguments.text("--save-recipe");
    if (output.empty() && !dryRun) {
        fail<UsageError>("There is nowhere to write; give -o OUT, or --dry-run for a preview.");
    }
    recipe.validate();
    recipe.target = output.empty() ? recipe.target : targetOf(output);
    const int64_t shardBytes = shardBytesFrom(arguments);
    const DeviceRequest device = DeviceRequest::parse(arguments.text("--device", "auto"));

    const ModelPtr source = openAndWarn(job, arguments.text("PATH"));
    recipe = recipeFor(*source, {recipe, origin});
    if (!recipePath.empty()) {
        requireApartFromSource(source->container, recipePath);
        requireApartFromInputs(recipe.inputs(), recipePath);
        requireWritableFile(recipePath, replace);
    }
    const ExportPlan plan =
        planFor(job, *source, recipe, recipe.targetFor(*source), chooseBackend(device, job.threads()), shardBytes);
    for (const Container& other : plan.edited.otherSources) {
        if (!recipePath.empty()) {
            requireApartFromSource(other, recipePath);
        }
    }
    if (!recipePath.empty() && !output.empty()) {
        requireApartFromExport(recipePath, output, plan);
    }
    warnOfAll(plan.edited.warnings);
    warnOfAll(plan.edited.losses);
    warnOfAll(plan.edited.valueWarnings(job));
    for (const std::string& note : plan.edited.notes) {
        spdlog::info("{}", note);
    }
    if (!plan.leftBehind.empty()) {
        spdlog::info("{}", plan.leftBehindText());
    }
    // It reads the model, and nothing may fail once the export is in place.
    const Measuring howToMeasure = measuringFor(job, arguments, *source, plan, recipe.keepsMasks);
    const std::optional<HeldOutDamage> heldOut =
        arguments.has("--no-measure") ? std::nullopt : measureHeldOut(job, *source, recipe, plan.edited);
    const bool asJson = arguments.has("--json");
    const Outcome outcome =
        dryRun ? previewExport(job, *source, plan.edited.model, asJson ? Coverage::AllWeights : Coverage::EditedWeights)
               : writeExport(job, *source, plan, output, replace);
    warnOfAll(outcome.warnings);
    for (const std::string& note : outcome.notes) {
        spdlog::info("{}", note);
    }
    if (const std::string note = plan.edited.backend->note(); !note.empty()) {
        spdlog::info("{}", note);
    }
    if (!recipePath.empty()) {
        saveRecipe({recipe, RecipeOrigin::of(*source)}, recipePath, replace);
    }
    const std::vector<LoadingLine> loading = output.empty() ? std::vector<LoadingLine>() : loadingLines(plan, output);
    const OutputReport onOutput = outputReport(heldOut, isLossy(plan.edited, outcome) ? &howToMeasure : nullptr);
    if (asJson) {
        Json report = reportJson(plan, outcome, loading, output);
        if (!onOutput.json.is_null()) {
            report["output"] = onOutput.json;
        }
        printJson(report);
    } else {
        print(reportText(*source, plan, outcome) + onOutput.line +
              (dryRun ? "This was a dry run: no model was written.\n" : endingText(plan, output, loading)));
    }
}

} // namespace ws::cli
