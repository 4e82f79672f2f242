#include "analysis/health/checks.h"

#include "analysis/pictures/sheet.h"
#include "base/scratch.h"

#include <cmath>

namespace ws::health {
namespace {

constexpr size_t mostPositions = 8;

struct Located {
    int64_t count = 0;
    std::vector<Shape> positions;

    /// "at [0, 1], [2, 3] and 5 more"
    std::string places() const {
        constexpr size_t mostShown = 3;
        std::vector<std::string> shown(std::min(positions.size(), mostShown));
        std::transform(positions.begin(), positions.begin() + std::ssize(shown), shown.begin(), formatIndex);
        const int64_t rest = count - std::ssize(shown);
        return "at " + join(shown, ", ") + (rest > 0 ? " and " + formatCount(rest) + " more" : "");
    }
};

Located locate(Job& job, const Tensor& tensor, bool (*isWanted)(double)) {
    const Reader reader = tensor.prepare(job);
    std::vector<std::vector<int64_t>> firsts(static_cast<size_t>(chunkCount(tensor.elements())));
    std::atomic<int64_t> count = 0;
    job.forEach(std::ssize(firsts), [&](int64_t chunk) {
        const Range range = chunkRange(tensor.elements(), chunk);
        const Scratch values(range.count * int64_t{sizeof(double)});
        readDoubles(reader, tensor.dtype(), range, values.data<double>());
        size_t found = 0;
        for (int64_t index = 0; index < range.count; ++index) {
            if (isWanted(values.data<double>()[index]) && found++ < mostPositions) {
                firsts[static_cast<size_t>(chunk)].push_back(range.first + index);
            }
        }
        count += static_cast<int64_t>(found);
    });
    Located located{count, {}};
    for (const std::vector<int64_t>& positions : firsts) {
        for (size_t index = 0; index < positions.size() && located.positions.size() < mostPositions; ++index) {
            located.positions.push_back(indexOfEntry(tensor.shape(), positions[index]));
        }
    }
    return located;
}

/// Attention masks, the ranges of unused observers and a trainer's best score so far start at infinity.
bool isMeantToBeInfinite(const Weight& weight) {
    const std::string_view leaf = lastPart(weight.name);
    return !isParameter(weight.role) &&
           (contains(leaf, "mask") || isOneOf(leaf, {"min_val", "max_val"}) || weight.name.starts_with("callbacks."));
}

} // namespace

Findings findNonFinite(Job& job, const CheckedTensor& checked) {
    const Statistics& statistics = checked.statistics;
    const Tensor& tensor = *checked.weight.values;
    Findings findings;
    const auto report = [&](Severity severity, const char* kind, bool (*isKind)(double)) {
        const Located found = locate(job, tensor, isKind);
        const std::string holder = checked.weight.role == Role::Optimizer ? " of this optimizer state" : "";
        findings.push_back({severity,
                            found.count == tensor.elements()
                                ? fmt::format("Every value{} is {}.", holder, kind)
                                : fmt::format("{}{} {} {}, {}.", countOf(found.count, "value"), holder,
                                              found.count == 1 ? "is" : "are", kind, found.places()),
                            {},
                            found.positions});
    };
    if (statistics.nans > 0) {
        report(Severity::Error, "NaN", [](double value) { return std::isnan(value); });
    }
    if (statistics.infinities > 0) {
        report(isMeantToBeInfinite(checked.weight) ? Severity::Info : Severity::Error, "Inf",
               [](double value) { return std::isinf(value); });
    }
    return findings;
}

Findings findHalfOverflow(Job& job, const CheckedTensor& checked) {
    // Halfway from float16's largest value to the next power of two.
    static constexpr double roundsToInfinity = 65520;
    constexpr double largestBfloat16 = 3.38e38;
    const double largest = checked.statistics.largestMagnitude();
    const Weight& weight = checked.weight;
    // An optimizer's state is never cast, and a lone number among the buffers is a counter or a mask's value.
    const bool isCast = weight.role != Role::Optimizer && (isParameter(weight.role) || weight.values->elements() > 1);
    if (!isCast || !isFloat(weight.values->dtype()) || largest < roundsToInfinity) {
        return {};
    }
    const Located found = locate(
        job, *weight.values, [](double value) { return std::isfinite(value) && std::abs(value) >= roundsToInfinity; });
    return {
        {Severity::Warning,
         fmt::format("{} would overflow fp16 (float16), {}. The largest is {:.4g}{}.", countOf(found.count, "value"),
                     found.places(), largest, largest < largestBfloat16 ? "; bfloat16 has the range" : ""),
         {},
         found.positions}};
}

Findings findAllZero(Job& /*job*/, const CheckedTensor& checked) {
    const Weight& weight = checked.weight;
    const int64_t elements = weight.values->elements();
    if (!isParameter(weight.role) || elements == 0 || checked.statistics.zeros < elements ||
        startsAsZeros(weight.name)) {
        return {};
    }
    // Biases and learned tokens, such as a class token, start at zero, and some never get a gradient.
    const bool isUsual = weight.role == Role::Bias || ((weight.role == Role::Other || weight.role == Role::Embedding) &&
                                                       asMatrix(weight.values->shape()).rows == 1);
    return {{isUsual ? Severity::Info : Severity::Warning, "Every value is zero."}};
}

CheckReach reachOfValueChecks(Job& /*job*/, const Model& model) {
    const int64_t unread = std::ranges::count_if(
        model.weights, [](const Weight& weight) { return !weight.values->whyUnreadable().empty(); });
    if (unread > 0) {
        return {unread < std::ssize(model.weights) ? CheckReach::Kind::Part : CheckReach::Kind::Nothing,
                countOf(unread, "tensor") + " cannot be read"};
    }
    if (!model.foreignQuantization.empty()) {
        return {CheckReach::Kind::Part, fmt::format("its quantization ({}) is not decoded", model.foreignQuantization)};
    }
    return model.isPartial() ? CheckReach{CheckReach::Kind::Part, "part of the model is missing"} : CheckReach();
}

} // namespace ws::health
