#include "study/pruning_choice.h"

#include "base/system.h"
#include "base/text.h"
#include "compute/backend.h"
#include "edit/structure/layer_choice.h"
#include "inference/engine/engine.h"

namespace ws {
namespace {

/// The model as the step after these would get it.
Model modelAfter(Job& job, const Model& source, std::vector<Step> steps, const BackendPtr& backend) {
    return applyRecipe(job, source, {std::move(steps), source.translation ? Target::Folder : Target::Source}, backend)
        .model;
}

bool succeeds(const std::function<void()>& attempt) {
    try {
        attempt();
        return true;
    } catch (const FileChanged&) {
        throw;
    } catch (const Error&) {
        return false;
    }
}

} // namespace

std::vector<NarrowStep::Method> narrowingMethodsFor(Job& job, const Model& source) {
    using enum NarrowStep::Method;
    std::vector<NarrowStep::Method> methods;
    succeeds([&] {
        const Model model = modelAfter(job, source, {}, cpuBackend());
        for (const NarrowStep::Method method : {Mlp, Channels, Experts, Heads, Layers}) {
            if (succeeds([&] { findNarrowing(job, model, {.amount = {0.0}, .method = method}); })) {
                methods.push_back(method);
            }
        }
    });
    return methods;
}

Edit bestPruning(Job& job, const Model& source, const CalibrationSettings& calibration) {
    const Amount quarter{0.25};
    // Data that cannot be used is reported by the step.
    if (calibration.isUsual() &&
        (!Engine::isInstalled(moduleFolder()) || !succeeds([&] { Calibration(job, source, {}, {}); }))) {
        return PruneStep{quarter};
    }
    const std::vector<NarrowStep::Method> methods = narrowingMethodsFor(job, source);
    if (methods.empty() || methods.front() == NarrowStep::Method::Layers) {
        return PruneStep{.amount = quarter, .method = PruneStep::Method::SparseGpt, .calibration = calibration};
    }
    return NarrowStep{.amount = quarter, .calibration = calibration, .method = methods.front()};
}

std::string RankedRow::unitName(size_t unit) const {
    return fmt::format("{}{}{}", name, name.empty() ? "" : ":", static_cast<int64_t>(unit) * span);
}

RankedModel rankUnits(Job& job, const Model& source, const Recipe& recipe, size_t step, const BackendPtr& backend) {
    const auto& narrow = std::get<NarrowStep>(recipe.steps.at(step).edit);
    narrow.validate();
    Draft draft{
        job,
        modelAfter(job, source, {recipe.steps.begin(), recipe.steps.begin() + static_cast<ptrdiff_t>(step)}, backend),
        backend};
    const NarrowRanking ranking(draft, narrow, findNarrowing(job, draft.model, narrow).groups);
    const bool isLayers = narrow.method == NarrowStep::Method::Layers;
    RankedModel ranked{.noun = std::string(ranking.groups().front().noun), .warnings = draft.warnings};
    double lost = 0;
    for (size_t index = 0; index < ranking.groups().size(); ++index) {
        const AxisGroup& group = ranking.groups()[index];
        const std::vector<float> importance = ranking.importanceOf(job, index);
        const std::vector<int64_t> listed = isLayers ? std::vector<int64_t>() : ranking.keptOf(job, index);
        for (int64_t slice = 0; slice < group.slices; ++slice) {
            const auto first = importance.begin() + slice * group.length;
            RankedRow row{rowName(group, slice),
                          group.span,
                          {first, first + group.length},
                          std::vector(static_cast<size_t>(group.length), !isLayers)};
            const std::set<int64_t> others =
                isLayers ? chooseLayers(draft, ranking)
                         : std::set(listed.begin() + slice * group.kept, listed.begin() + (slice + 1) * group.kept);
            for (const int64_t unit : others) {
                row.goes[static_cast<size_t>(unit)].flip();
            }
            for (size_t unit = 0; unit < row.goes.size(); ++unit) {
                lost += row.goes[unit] ? row.importance[unit] : 0;
            }
            ranked.rows.push_back(std::move(row));
        }
    }
    std::ranges::stable_sort(ranked.rows, naturalLess, &RankedRow::name);
    if (ranking.calibration()) {
        ranked.lostShare = std::min(lost / static_cast<double>(ranked.rows.size()), 1.0);
    }
    return ranked;
}

} // namespace ws
