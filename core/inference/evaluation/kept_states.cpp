#include "inference/evaluation/kept_states.h"

#include "inference/calibration/disk_cache.h"

namespace ws {

KeptStates::KeptStates(const Runner& runner, int64_t context, int64_t textTokens) : runner_(runner), context_(context) {
    constexpr double mostStops = 8;
    constexpr double mostBytes = 4e9;
    const Network& network = runner.network();
    // The larger the model, the more it is worth. A GPU computes small models' states faster than a disk gives them.
    const double room = std::min(mostBytes, network.operationsPerToken() * (runner.session().isOnGpu() ? 1.0 / 16 : 8));
    const auto bytes = static_cast<double>(textTokens * network.hidden * int64_t{sizeof(float)});
    const auto count = static_cast<int64_t>(textTokens > 0 ? std::min(mostStops, room / bytes) : 0);
    for (int64_t stop = 1; stop <= count; ++stop) {
        stops_.insert(network.depth() * stop / count);
    }
    stops_.erase(0);
}

Array KeptStates::finishedStatesOf(std::span<const TokenId> tokens) const {
    Session& session = runner_.session();
    Job& job = session.job();
    const Key text = makeKey("states", session.key(), std::vector(tokens.begin(), tokens.end()), context_);
    const auto keyAfter = [&](int64_t layers) {
        return makeKey("after", text, runner_.network().layers[static_cast<size_t>(layers - 1)].keySoFar);
    };
    States states = runner_.embed(tokens, windowLengths(std::ssize(tokens), context_));
    int64_t done = 0;
    for (auto stop = stops_.begin(); stop != stops_.end() && done == 0; ++stop) {
        if (const TensorPtr stored = findOnDisk(job, keyAfter(*stop), CacheEntry::States)) {
            const Array values = Array::uninitialised(states.values.shape());
            stored->prepare(job).values({0, stored->elements()}, values.data<std::byte>());
            states.values = session.place(values);
            done = *stop;
        }
    }
    job.advance(done * states.rows());
    while (done < runner_.network().depth()) {
        runner_.run(done++, states);
        // Later layers would also need the keys and values that they share.
        if (stops_.contains(done) && !runner_.network().isCalibrated &&
            (states.shared.empty() || done == runner_.network().depth())) {
            const Array values = states.values.onDevice(wsCpu).call("contiguous");
            storeOnDisk(keyAfter(done), {values.data<char>(), static_cast<size_t>(values.elements()) * sizeof(float)},
                        CacheEntry::States);
        }
    }
    if (!stops_.empty()) {
        trimDiskCache();
    }
    runner_.finish(states);
    return states.values;
}

} // namespace ws
