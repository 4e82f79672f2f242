#include "analysis/compare/run.h"

#include "analysis/compare/matching.h"
#include "analysis/statistics/norms.h"
#include "formats/folder_names.h"

namespace ws {
namespace {

using Point = RunHistory::Point;

std::optional<int64_t> stepOf(std::string_view name) {
    for (const std::string_view prefix : {"checkpoint-", "checkpoint_"}) {
        if (name.starts_with(prefix)) {
            return parseSize(name.substr(prefix.size()));
        }
    }
    return std::nullopt;
}

std::vector<RunStep> stepsIn(const fs::path& folder) {
    std::vector<RunStep> steps;
    std::error_code unreadable;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
        if (const auto step = stepOf(entry.path().filename().string()); step && entry.is_directory(unreadable)) {
            steps.push_back({*step, entry.path()});
        }
    }
    std::ranges::sort(steps, {}, [](const RunStep& each) { return std::tie(each.step, each.path); });
    return steps;
}

/// A point for each parameter with values.
std::vector<std::optional<Point>> pointsOf(Job& job, const Model& model, const Model* last, int64_t& unitsLeft) {
    const auto matches =
        last != nullptr ? matchWeights(*last, model) : std::vector<std::optional<size_t>>(model.weights.size());
    std::vector<std::optional<Point>> points(model.weights.size());
    for (size_t index = 0; index < points.size(); ++index) {
        const int64_t units = unitsLeft / static_cast<int64_t>(points.size() - index);
        unitsLeft -= units;
        job.advance(units);
        const Weight& weight = model.weights[index];
        if (!isParameter(weight.role) || !weight.tiedTo.empty() || !weight.values->whyUnreadable().empty()) {
            continue;
        }
        Point& point = points[index].emplace(Point{statisticsOf(job, *weight.values)});
        if (const std::optional<size_t> match = matches[index]) {
            const Tensor& before = *last->weights[*match].values;
            if (before.shape() == weight.values->shape() && before.whyUnreadable().empty()) {
                point.sinceLast = differenceOf(job, before, *weight.values);
            }
        }
    }
    return points;
}

void addTo(Point& whole, const Point& part) {
    whole.statistics.merge(part.statistics);
    if (part.sinceLast) {
        whole.sinceLast = whole.sinceLast.value_or(Difference()) += *part.sinceLast;
    }
}

size_t worstAt(const std::vector<RunHistory::Track>& tracks, size_t step, long double (*badness)(const Point&)) {
    const auto worst = std::ranges::max_element(tracks, {}, [&](const RunHistory::Track& track) {
        const std::optional<Point>& point = track.points[step];
        return point ? badness(*point) : -1;
    });
    return static_cast<size_t>(worst - tracks.begin());
}

long double brokenValues(const Point& point) {
    return point.statistics.nans + point.statistics.infinities;
}

long double movement(const Point& point) {
    return point.sinceLast.value_or(Difference()).squaredDifferences;
}

} // namespace

std::vector<RunStep> findRunSteps(const fs::path& path) {
    fs::path place = fs::absolute(path).lexically_normal();
    std::error_code unreadable;
    place = !place.has_filename() || !fs::is_directory(place, unreadable) ? place.parent_path() : place;
    return stepsIn(stepOf(place.filename().string()) ? place.parent_path() : place);
}

fs::path modelOrLastStep(const fs::path& path) {
    const std::vector<RunStep> steps = stepsIn(path);
    const auto isWeights = [](const std::string& name) {
        return looksLikeWeights(name) && name != "training_args.bin";
    };
    return steps.empty() || std::ranges::any_of(namesIn(path), isWeights) ? path : steps.back().path;
}

std::optional<RunHistory::Divergence> RunHistory::divergence() const {
    constexpr double alarmingJump = 5;
    std::vector<double> changes;
    size_t last = 0;
    double longestGap = 1;
    for (size_t step = 0; step < steps.size(); ++step) {
        const Point point = whole.points[step].value_or(Point());
        if (brokenValues(point) > 0) {
            const size_t worst = worstAt(tensors, step, brokenValues);
            return Divergence{step, worst,
                              fmt::format("NaN or Inf first appear at step {}, most of all in {}.",
                                          formatCount(steps[step].step), tensors[worst].name)};
        }
        const auto gap = static_cast<double>(steps[step].step - steps[last].step);
        last = whole.points[step] ? step : last;
        if (!point.sinceLast) {
            continue;
        }
        // Trainers delete old checkpoints, so the gaps vary, and a longer gap allows a larger change.
        const double allowance = std::max(1.0, gap / longestGap);
        longestGap = std::max(longestGap, gap);
        // One earlier change is too few to compare with, since a warm-up starts with small ones.
        const double usual = changes.size() >= 2 ? std::max(medianOf(changes), changes.back()) : 0;
        changes.push_back(point.sinceLast->rmse());
        if (usual > 0 && changes.back() > alarmingJump * allowance * usual) {
            const size_t worst = worstAt(tensors, step, movement);
            return Divergence{
                step, worst,
                fmt::format("The weights jump at step {}: {:.3g} times as far as before, most of all in {}.",
                            formatCount(steps[step].step), changes.back() / usual, tensors[worst].name)};
        }
    }
    return std::nullopt;
}

std::string RunHistory::summary() const {
    const std::optional<Divergence> found = divergence();
    if (!found) {
        return fmt::format("No NaN, Inf or sudden jump in {}.",
                           countOf(std::ssize(steps) - std::ssize(problems), "checkpoint"));
    }
    const auto isBroken = [](const std::optional<Point>& point) { return point && brokenValues(*point) > 0; };
    const auto broken = static_cast<size_t>(std::ranges::find_if(whole.points, isBroken) - whole.points.begin());
    return found->description + (broken > found->step && broken < steps.size()
                                     ? fmt::format(" NaN or Inf follow at step {}.", formatCount(steps[broken].step))
                                     : "");
}

const std::vector<RunMeasure>& runMeasures() {
    static const std::vector<RunMeasure> table = [] {
        std::vector<RunMeasure> rows{{"change", "Change", "Relative change since the checkpoint before",
                                      MeasureInfo::Unit::Share, [](const std::optional<Point>& point) {
                                          return point && point->sinceLast && point->sinceLast->compared > 0
                                                     ? std::optional(point->sinceLast->relative())
                                                     : std::nullopt;
                                      }}};
        for (const MeasureInfo& measure : measures()) {
            if (!measure.followsRecipe) {
                rows.push_back({measure.key, measure.shortName, measure.name, measure.unit,
                                [of = measure.of](const std::optional<Point>& point) {
                                    return point ? of(point->statistics, nullptr) : std::nullopt;
                                }});
            }
        }
        return rows;
    }();
    return table;
}

RunHistory historyOf(Job& job, std::vector<RunStep> steps) {
    constexpr int64_t unitsInStep = 1 << 20;
    const RunHistory::Track blank{"All parameters", std::vector<std::optional<Point>>(steps.size())};
    RunHistory history{std::move(steps), blank, {}, {}};
    std::map<std::string, size_t> trackOf;
    job.beginStage("Reading the checkpoints", std::ssize(history.steps) * unitsInStep);
    ModelPtr last;
    for (size_t step = 0; step < history.steps.size(); ++step) {
        int64_t unitsLeft = unitsInStep;
        std::vector<std::optional<Point>> points;
        // The last checkpoint of a run that crashed is often half written.
        try {
            const ModelPtr model = openModel(job, history.steps[step].path);
            points = pointsOf(job, *model, last.get(), unitsLeft);
            last = model;
        } catch (const Error& error) {
            history.problems.emplace_back(error.what());
        }
        job.advance(unitsLeft);
        std::optional<Point>& whole = history.whole.points[step];
        for (size_t index = 0; index < points.size(); ++index) {
            if (const std::optional<Point>& point = points[index]) {
                const auto [track, isNew] = trackOf.try_emplace(last->weights[index].name, history.tensors.size());
                if (isNew) {
                    history.tensors.push_back({track->first, blank.points});
                }
                history.tensors[track->second].points[step] = point;
                addTo(whole ? *whole : whole.emplace(), *point);
            }
        }
    }
    if (!last) {
        throw Error(history.problems.empty() ? "There is no checkpoint to read." : history.problems.front());
    }
    return history;
}

} // namespace ws
