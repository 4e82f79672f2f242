#include "analysis/statistics/samples.h"

#include "base/scratch.h"
#include "model/packed/encoder.h"

#include <cmath>

namespace ws {
namespace {

constexpr int64_t runLength = 512; // A multiple of most blocks, so that few values outside the sample are encoded.
constexpr int64_t runCount = 16;

/// Somewhere in each of `runCount` equal parts. Even spacing would meet the same columns every time.
int64_t startOfRun(int64_t elements, int64_t run) {
    const int64_t room = elements / runLength / runCount;
    const auto offset = static_cast<int64_t>(makeKey("run", run).low % static_cast<uint64_t>(room));
    return (run * room + offset) * runLength;
}

std::vector<Range> runsOf(int64_t elements) {
    if (elements < 2 * runCount * runLength) {
        return std::vector<Range>(elements > 0 ? 1 : 0, {0, elements});
    }
    std::vector<Range> runs(runCount);
    for (size_t run = 0; run < runs.size(); ++run) {
        runs[run] = {startOfRun(elements, static_cast<int64_t>(run)), runLength};
    }
    return runs;
}

Change sampleChange(const Weight& weight, const Reader& before, const Reader& after) {
    Change sampled;
    for (const Range run : runsOf(weight.values->elements())) {
        const Scratch old(run.count * bytesOf(weight.reference->dtype()));
        const Scratch now(run.count * bytesOf(weight.values->dtype()));
        before.values(run, old.data());
        after.values(run, now.data());
        const Values reference{weight.reference->dtype(), old.data()};
        sampled += measureChange(&reference, {weight.values->dtype(), now.data()}, run.count);
    }
    const int64_t elements = weight.values->elements();
    const double scale = static_cast<double>(elements) / static_cast<double>(std::max<int64_t>(sampled.elements, 1));
    return {elements, std::llround(static_cast<double>(sampled.zeros) * scale), sampled.squaredError * scale};
}

Key keyOf(const Weight& weight) {
    return makeKey("sampled change", weight.values->key(), weight.reference->key());
}

} // namespace

std::vector<Change> sampleChanges(Job& job, const std::vector<const Weight*>& weights) {
    struct Task {
        size_t slot;
        Reader before;
        Reader after;
    };
    std::vector<Change> changes(weights.size());
    std::vector<Task> tasks;
    for (size_t slot = 0; slot < weights.size(); ++slot) {
        if (const auto known = job.cache().find<Change>(keyOf(*weights[slot]))) {
            changes[slot] = *known;
        } else {
            tasks.push_back({slot, weights[slot]->reference->prepare(job), weights[slot]->values->prepare(job)});
        }
    }
    job.beginStage("Sampling", std::ssize(tasks));
    job.forEach(std::ssize(tasks), [&](int64_t index) {
        const auto& [slot, before, after] = tasks[static_cast<size_t>(index)];
        changes[slot] = *job.cache().store(keyOf(*weights[slot]), sampleChange(*weights[slot], before, after));
        job.advance(1);
    });
    return changes;
}

Levels typicalLevels(Job& job, const Weight& weight) {
    if (!weight.packing || !weight.packing->encoder) {
        return {};
    }
    const Encoder& encoder = *weight.packing->encoder;
    const Tensor& input = *encoder.input();
    const Reader reader = input.prepare(job);
    const Encoder::Encode encode = encoder.prepare(job);
    std::vector<std::vector<float>> groups;
    for (const Range run : runsOf(input.elements())) {
        const Range units = encoder.unitsAround(run);
        const Scratch values(units.count * bytesOf(input.dtype()));
        reader.values(units, values.data());
        encode(units, values.data(), nullptr, [&](const Encoder::Encoded& encoded) {
            for (int64_t element = 0; element < units.count; element += encoder.group()) {
                std::vector<float>& levels = groups.emplace_back(encoded.levels(element));
                std::ranges::sort(levels);
                levels.erase(std::ranges::unique(levels).begin(), levels.end());
            }
        });
    }
    // A group of zeros has nothing to show.
    std::erase_if(groups, [](const std::vector<float>& levels) { return levels.size() < 2; });
    if (groups.empty()) {
        return {};
    }
    const auto median = groups.begin() + std::ssize(groups) / 2;
    std::ranges::nth_element(groups, median, {},
                             [](const std::vector<float>& levels) { return levels.back() - levels.front(); });
    return {std::move(*median), encoder.group()};
}

} // namespace ws
