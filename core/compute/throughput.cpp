#include "compute/throughput.h"

#include "compute/cpu/tasks.h"

#include <deque>
#include <future>

namespace ws {

double throughputOf(const Backend& backend, const Codec& codec, WsValueType type, int threads,
                    std::chrono::milliseconds duration) {
    using Clock = std::chrono::steady_clock;
    const int64_t count = codec.kernel == WsHistogram ? histogramTaskElements : chunkElements;
    const TrialValues values(ordinaryValues(count), type);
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

} // namespace ws
