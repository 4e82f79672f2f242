#include "study/size_search.h"

#include "compute/backend.h"
#include "compute/cpu/kernels.h"
#include "edit/quantize/calibrated.h"
#include "export/export_job.h"
#include "inference/calibration/matrix_damage.h"
#include "model/counts.h"
#include "study/tradeoff.h"

#include <cmath>

namespace ws {
namespace {

using Effort = QuantizeStep::Effort;

bool hasEncoder(const Weight& weight) {
    return !weight.isDropped && weight.packing && weight.packing->encoder;
}

/// A tensor that has the type already would be copied, and so tell nothing.
std::string_view probeTypeFor(const Model& source, Target target) {
    if (!formatOf(target).hasGgufLayout()) {
        return "w4a16";
    }
    for (const std::string_view type : {"q4_0", "q4_1", "q5_0"}) {
        if (std::ranges::count(source.weights, type, &Weight::typeName) == 0) {
            return type;
        }
    }
    return "q5_1";
}

/// Of evenly spaced runs, against the values before rounding.
double sampledSquaredError(Job& job, const Tensor& rounded, const Tensor& exact) {
    constexpr int64_t runs = 16;
    constexpr int64_t runLength = 1024;
    const Reader first = rounded.prepare(job);
    const Reader second = exact.prepare(job);
    std::array<double, runs> sums{};
    job.forEach(runs, [&](int64_t run) {
        const int64_t start = exact.elements() * run / runs / runLength * runLength;
        const Range range{start, std::min(runLength, exact.elements() - start)};
        std::array<float, runLength> ours{};
        std::array<float, runLength> theirs{};
        cpu::readFloats(first, rounded.dtype(), range, ours.data());
        cpu::readFloats(second, exact.dtype(), range, theirs.data());
        for (size_t index = 0; index < ours.size(); ++index) {
            sums.at(static_cast<size_t>(run)) += std::pow(static_cast<double>(ours.at(index)) - theirs.at(index), 2);
        }
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
}

} // namespace

SizeSearch::SizeSearch(Job& job, ModelPtr source, Recipe recipe, Target target, BackendPtr backend)
    : source_(std::move(source)), recipe_(std::move(recipe)), target_(target), backend_(std::move(backend)),
      probeType_(probeTypeFor(*source_, target)) {
    const QuantizationType& probe = requireQuantizationType(probeType_);
    recipe_ = withQuantization(recipe_, probe);
    auto& step = std::get<QuantizeStep>(recipe_.steps.back().edit);
    step.method = step.imatrix.empty() ? step.method.value_or(QuantizeStep::Method::Feedback) : step.method;
    recipe_.validate();
    probed_ = std::make_shared<const Model>(
        planWith(job, recipeWith(probeType_, {{"*", std::string(probeType_)}}), Effort::None).edited.model);
    groupTensors(*probed_);
    options_.resize(groups_.size());
    for (const std::string_view type : runtimeOf(probe).tensorTypes()) {
        // fp8 rounds the activations too, which is not measured.
        if (isOneOf(type, {"f32", "fp8"}) ||
            (step.chosenMethod() == QuantizeStep::Method::Nearest && isUnusableUncalibrated(type))) {
            continue;
        }
        const ExportPlan plan = planWith(job, recipeWith(probeType_, {{"*", std::string(type)}}), Effort::None);
        const Model& model = *(uniform_[std::string(type)] = std::make_shared<const Model>(plan.edited.model));
        fixedBytes_ = otherBytes_ = plan.totalBytes();
        for (size_t group = 0; group < groups_.size(); ++group) {
            TypeOption option{std::string(type)};
            for (const size_t position : groups_[group]) {
                option.bytes += model.weights[position].writtenBytes();
            }
            fixedBytes_ -= option.bytes;
            // A type whose blocks do not divide the rows has fallen back to another, which is listed by itself.
            if (const std::string& wanted = model.weights[groups_[group].front()].wantedType;
                wanted != type || type == probeType_) {
                options_[group].push_back(option);
            }
        }
        for (const Weight& weight : model.weights) {
            otherBytes_ -= !weight.isDropped && parametersIn(weight) > 0 ? weight.writtenBytes() : 0;
        }
    }
}

Recipe SizeSearch::recipeWith(std::string_view type, std::vector<QuantizeStep::TensorType> types) const {
    Recipe recipe = recipe_;
    auto& step = std::get<QuantizeStep>(recipe.steps.back().edit);
    step.type = type;
    // The person's own come last, and so win.
    step.tensorTypes.insert(step.tensorTypes.begin(), types.begin(), types.end());
    recipe.target = target_;
    return recipe;
}

ExportPlan SizeSearch::planWith(Job& job, Recipe recipe, Effort effort) const {
    auto& step = std::get<QuantizeStep>(recipe.steps.back().edit);
    step.effort = effort;
    return planFor(job, *source_, recipe, target_, backend_, defaultShardBytes);
}

void SizeSearch::groupTensors(const Model& probed) {
    // vLLM fuses a block's input projections, and transformers has one scheme for all experts.
    std::map<std::string, std::vector<size_t>> groups;
    for (size_t position = 0; position < probed.weights.size(); ++position) {
        const Weight& weight = probed.weights[position];
        const bool isOutput = weight.part.slot == Slot::Output || weight.part.slot == Slot::Down;
        const bool isExpert = weight.part.block == Block::Experts || weight.part.block == Block::SharedExperts;
        if (hasEncoder(weight)) {
            groups[formatOf(target_).hasGgufLayout() ? weight.name
                   : isExpert                        ? "experts"
                   : isOutput                        ? weight.name
                                                     : moduleOf(moduleOf(weight.name))]
                .push_back(position);
        }
    }
    for (auto& [name, positions] : groups) {
        groups_.push_back(std::move(positions));
    }
    std::ranges::sort(groups_);
}

int64_t SizeSearch::budgetFor(const SizeLimit& limit) const {
    const int64_t budget = limit.bytesFor(*source_, probed_, otherBytes_);
    if (const int64_t smallest = smallestBytes(); budget < smallest) {
        const auto parameters = static_cast<double>(countParameters(*probed_).total);
        fail("This model takes at least {} in the smallest types that its rows allow, or {:.2f} bits a weight, and the "
             "limit is {}; allow more, or prune it first.",
             formatBytes(smallest), std::ceil(800 * static_cast<double>(smallest - otherBytes_) / parameters) / 100,
             formatBytes(budget));
    }
    return budget;
}

void SizeSearch::measure(Job& job) {
    const QuantizeStep& step = *recipe_.quantization();
    const Model rough =
        planWith(job, recipeWith(probeType_, {{"*", std::string(probeType_)}}), Effort::Rough).edited.model;
    Draft draft{job, unroundedModel(rough), backend_};
    std::map<size_t, TensorPtr> replacements;
    for (const std::vector<size_t>& group : groups_) {
        for (const size_t position : group) {
            replacements[position] = rough.weights[position].values;
        }
    }
    const std::map<size_t, double> damages =
        measureMatrixDamage(job, calibrationFor(draft, draft.model, step.calibration), replacements);
    job.beginStage("Trying each type", std::ssize(groups_));
    // The damage of each weight under each name that a type has in a file.
    std::map<std::pair<size_t, std::string>, double> byType;
    for (size_t group = 0; group < groups_.size(); ++group, job.advance(1)) {
        for (const size_t position : groups_[group]) {
            const Tensor& exact = *draft.model.weights[position].values;
            const double probeError = sampledSquaredError(job, *probed_->weights[position].values, exact);
            const double perError =
                probeError > 0 && damages.contains(position) ? damages.at(position) / probeError : 0;
            for (TypeOption& option : options_[group]) {
                const Weight& weight = uniform_.at(option.type)->weights[position];
                option.damage += byType[{position, weight.writtenTypeName()}] =
                    perError * sampledSquaredError(job, *weight.values, exact);
            }
        }
    }
    for (const QuantizationType& type : runtimeOf(requireQuantizationType(probeType_)).types) {
        if (type.about.empty() || isOneOf(type.name, {"f16", "bf16", "fp8"}) ||
            (type.needsCalibration && step.chosenMethod() == QuantizeStep::Method::Nearest)) {
            continue;
        }
        const ExportPlan plan = planWith(job, recipeWith(type.name, {}), Effort::None);
        SizePoint& mix = mixes_.emplace_back(std::string(type.name), plan.totalBytes());
        for (const auto& [position, values] : replacements) {
            mix.divergence += byType[{position, plan.edited.model.weights[position].writtenTypeName()}];
        }
    }
}

SizePoint SizeSearch::pointWithin(int64_t budget) const {
    const Allocation allocation = allocateBytes(options_, budget - fixedBytes_);
    return {{}, fixedBytes_ + allocation.bytes, allocation.damage};
}

std::vector<SizePoint> SizeSearch::curve() const {
    constexpr int steps = 32;
    const auto first = static_cast<double>(smallestBytes());
    const auto last = static_cast<double>(std::ranges::max(mixes_, {}, &SizePoint::bytes).bytes);
    std::vector<SizePoint> points;
    for (int step = 0; step <= steps; ++step) {
        points.push_back(pointWithin(std::llround(first * std::pow(last / first, static_cast<double>(step) / steps))));
    }
    return points;
}

Recipe SizeSearch::recipeWithin(Job& job, int64_t budget) const {
    // The nearest mix gives the file its label.
    const std::string label =
        std::ranges::min(mixes_, {}, [&](const SizePoint& mix) { return std::abs(mix.bytes - budget); }).type;
    // Alignment and the header vary a little with the types.
    for (int64_t room = budget - fixedBytes_;;) {
        const Allocation allocation = allocateBytes(options_, room);
        std::vector<QuantizeStep::TensorType> types;
        for (size_t group = 0; group < groups_.size(); ++group) {
            for (const size_t position : groups_[group]) {
                types.push_back(
                    {globFor(probed_->weights[position].name), options_[group][allocation.choices[group]].type});
            }
        }
        Recipe recipe = recipeWith(label, std::move(types));
        const int64_t excess = planWith(job, recipe, Effort::Full).totalBytes() - budget;
        if (excess <= 0) {
            return recipe;
        }
        if (allocation.bytes > room) {
            fail("Even the smallest types pass the limit by {}; allow more.", formatBytes(excess));
        }
        room = allocation.bytes - excess;
    }
}

} // namespace ws
