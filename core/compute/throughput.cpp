#include "compute/throughput.h"

#include "compute/cpu/tasks.h"

#include <deque>
#include <future>
#include <map>

namespace ws {

double throughputOf(const Backend& backend, const Codec& codec, WsValueType type, int threads,
                    std::chrono::milliseconds duration) {
    using Clock = std::chrono::steady_clock;
    const int64_t count = codec.kernel == WsHistogram ? histogramTaskElements
                          : backend.device() == "cpu" ? chunkElements
                                                      : gpuTaskElements;
    static const std::vector<float> ordinary = ordinaryValues(std::max(gpuTaskElements, histogramTaskElements));
    const TrialValues values({ordinary.data(), static_cast<size_t>(count)}, type);
    std::deque<Trial> trials;
    for (int thread = 0; thread < threads; ++thread) {
        trials.emplace_back(values.taskFor(codec, count));
    }
    // Threads of its own: the caller may be one of the scheduler's workers, with the others waiting for it.
    const auto rateUntil = [&](Clock::time_point end) {
        const auto rateOf = [&](Trial& trial) {
            const Clock::time_point start = Clock::now();
            int64_t done = 0;
            for (; done == 0 || Clock::now() < end; done += count) {
                trial.runOn(backend);
            }
            return static_cast<double>(done) / std::chrono::duration<double>(Clock::now() - start).count();
        };
        std::vector<std::future<double>> rates;
        rates.reserve(trials.size());
        for (Trial& trial : trials) {
            rates.push_back(std::async(std::launch::async, rateOf, std::ref(trial)));
        }
        double total = 0;
        for (std::future<double>& rate : rates) {
            total += rate.get();
        }
        return total;
    };
    rateUntil(Clock::now());
    return rateUntil(Clock::now() + duration);
}

double cpuSecondsFor(std::span<const WsTask> tensors, int threads) {
    constexpr int64_t sample = 8192;
    std::map<const Codec*, int64_t> counts;
    for (const WsTask& tensor : tensors) {
        counts[&codecOf(tensor)] += tensor.count;
    }
    const TrialValues values(ordinaryValues(sample), WsBfloat16);
    double seconds = 0;
    for (const auto& [codec, count] : counts) {
        Trial trial(values.taskFor(*codec, sample));
        // The best of a few, since one may be interrupted.
        std::chrono::duration<double> least = std::chrono::hours(1);
        for (int run = 0; run < 3; ++run) {
            const auto start = std::chrono::steady_clock::now();
            trial.runOn(*cpuBackend());
            least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
        }
        seconds += least.count() * static_cast<double>(count) / sample;
    }
    return seconds / threads;
}

} // namespace ws
