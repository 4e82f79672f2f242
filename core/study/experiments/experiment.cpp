#include "study/experiments/experiment.h"

#include <fmt/chrono.h>

#include <cmath>

namespace ws {
namespace {

constexpr std::string_view experimentFormat = "weightscope-experiment";
constexpr std::array<std::string_view, 3> taskNames{"language", "classification", "embedding"};

/// JSON has no infinity, so a figure that overflowed is null.
Json figureJson(double value) {
    return std::isfinite(value) ? Json(value) : Json();
}

Json figuresJson(ModelTask task, const Perplexity& perplexity, std::optional<double> accuracy) {
    Json json = Json::object();
    if (task == ModelTask::Language) {
        json = {{"perplexity", figureJson(perplexity.value)}, {"standard_error", figureJson(perplexity.standardError)}};
    }
    if (accuracy) {
        json["accuracy"] = *accuracy;
    }
    return json;
}

double figureAt(const Json& object, const char* key) {
    return object.at(key).is_null() ? HUGE_VAL : object.at(key).get<double>();
}

Baseline readFigures(ModelTask task, const Json& json) {
    return {task,
            task == ModelTask::Language ? Perplexity{figureAt(json, "perplexity"), figureAt(json, "standard_error")}
                                        : Perplexity(),
            asNumber(member(json, "accuracy"))};
}

Experiment readExperiment(const Json& json, const fs::path& path) {
    const auto size = [&](const Json& object, const char* key) {
        const std::optional<int64_t> value = asSize(member(object, key));
        if (!value) {
            failAt(path, "it lacks a usable \"{}\".", key);
        }
        return *value;
    };
    const auto* task = std::ranges::find(taskNames, asText(member(json, "task")));
    if (task == taskNames.end()) {
        failAt(path, "it lacks a usable \"task\".");
    }
    const Json& model = json.at("model");
    const Json& data = json.at("data");
    const Json& edited = json.at("edited");
    Experiment experiment{.time = size(json, "time"),
                          .model = {model.at("name"), size(model, "parameters"), model.at("path")},
                          .weightsHash = model.at("weights"),
                          .originalBytes = size(model, "bytes"),
                          .recipe = parseRecipe(jsonText(json.at("recipe")), path).recipe,
                          .bytes = size(json, "bytes"),
                          .parameters = size(json, "parameters"),
                          .data = {data.at("kind"), data.at("hash"), data.at("name"), size(data, "size"),
                                   size(data, "context"), data.at("dtype")},
                          .original =
                              readFigures(static_cast<ModelTask>(task - taskNames.begin()), json.at("original"))};
    experiment.warnings = json.at("warnings").get<std::vector<std::string>>();
    const Baseline after = readFigures(experiment.original.task, edited);
    experiment.edited = {.perplexity = after.perplexity, .accuracy = after.accuracy};
    if (after.task == ModelTask::Embedding) {
        experiment.edited.cosine = edited.at("cosine").is_null() ? -1 : figureAt(edited, "cosine");
    } else {
        experiment.edited.meanDivergence = figureAt(edited, "kl");
        experiment.edited.topAgreement = edited.at("top1_agreement");
    }
    return experiment;
}

} // namespace

std::string ExperimentData::description(bool withName) const {
    const std::string what = kind == "text"    ? "a text of " + countOf(size, "byte")
                             : kind == "table" ? "a table of " + countOf(size, "example")
                                               : countOf(size, "picture");
    return fmt::format("{}{}{}, in {}", withName ? name + ": " : "", what,
                       context > 0 ? ", context " + formatCount(context) : "", dtype);
}

std::string Experiment::title() const {
    return name.empty() ? join(recipe.summaries(), "; ") : name;
}

std::string Experiment::timeText() const {
    constexpr int64_t latest = 99'999'999'999;
    return fmt::format("{:%Y-%m-%d %H:%M}", fmt::localtime(static_cast<std::time_t>(std::min(time / 1000, latest))));
}

Json experimentJson(const Experiment& experiment) {
    const ModelTask task = experiment.original.task;
    const Damage& damage = experiment.edited;
    const ExperimentData& data = experiment.data;
    Json edited = figuresJson(task, damage.perplexity, damage.accuracy);
    edited.update(damage.cosine
                      ? Json{{"cosine", figureJson(*damage.cosine)}}
                      : Json{{"kl", figureJson(damage.meanDivergence)}, {"top1_agreement", damage.topAgreement}});
    return {{"format", experimentFormat},
            {"version", experimentVersion},
            {"time", experiment.time},
            {"model",
             {{"name", experiment.model.name},
              {"path", experiment.model.path},
              {"weights", experiment.weightsHash},
              {"parameters", experiment.model.parameters},
              {"bytes", experiment.originalBytes}}},
            {"data",
             {{"kind", data.kind},
              {"hash", data.hash},
              {"name", data.name},
              {"size", data.size},
              {"context", data.context},
              {"dtype", data.dtype}}},
            {"task", taskNames[static_cast<size_t>(task)]},
            {"bytes", experiment.bytes},
            {"parameters", experiment.parameters},
            {"original", figuresJson(task, experiment.original.perplexity, experiment.original.accuracy)},
            {"edited", edited},
            {"warnings", experiment.warnings},
            {"recipe", parseJsonObject<Json>(recipeText(experiment.recipeFile()), {})}};
}

Experiment parseExperiment(std::string_view text, const fs::path& path) {
    const Json json = parseJsonObject<Json>(text, path);
    const int64_t version =
        asText(member(json, "format")) == experimentFormat ? asSize(member(json, "version")).value_or(0) : 0;
    if (version > experimentVersion) {
        failAt(path, "it has version {}, and this Weightscope reads up to {}; update Weightscope.", version,
               experimentVersion);
    }
    if (version == 0) {
        failAt(path, "it is not an experiment of Weightscope.");
    }
    try {
        return readExperiment(json, path);
    } catch (const Json::exception& error) {
        failAt(path, "it is damaged ({}).", error.what());
    }
}

} // namespace ws
