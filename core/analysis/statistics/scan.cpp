#include "analysis/statistics/scan.h"

#include "analysis/statistics/reading.h"

namespace ws {

ModelScan::ModelScan(ModelPtr model)
    : model_(std::move(model)), statistics_(model_->weights.size()), states_(statistics_.size()) {}

void ModelScan::prefer(std::vector<size_t> weights) {
    const std::lock_guard lock(mutex_);
    preferred_ = std::move(weights);
}

const Statistics* ModelScan::find(size_t weight) const {
    return states_[weight] == State::Known ? &statistics_[weight] : nullptr;
}

std::vector<size_t> ModelScan::nextBatch(size_t& cursor) {
    // Batches are small, so that newly preferred weights are scanned soon.
    constexpr size_t mostTensors = 256;
    int64_t room = 32 * chunkElements;
    std::vector<size_t> batch;
    const auto hasRoom = [&] { return room > 0 && batch.size() < mostTensors; };
    const auto take = [&](size_t weight) {
        if (states_[weight] == State::Waiting && hasRoom() && std::ranges::count(batch, weight) == 0) {
            batch.push_back(weight);
            room -= model_->weights[weight].values->elements();
        }
    };
    const std::lock_guard lock(mutex_);
    std::ranges::for_each(preferred_, take);
    for (const bool isPreferred = !batch.empty(); !isPreferred && cursor < states_.size() && hasRoom(); ++cursor) {
        take(cursor);
    }
    return batch;
}

void ModelScan::run(Job& job) {
    int64_t total = 0;
    int64_t done = 0;
    for (size_t weight = 0; weight < states_.size(); ++weight) {
        total += model_->weights[weight].values->elements();
        done += states_[weight] == State::Waiting ? 0 : model_->weights[weight].values->elements();
    }
    job.beginStage("Reading the values", total);
    job.advance(done);
    std::map<size_t, std::string> failures;
    size_t cursor = 0;
    for (auto batch = nextBatch(cursor); !batch.empty(); batch = nextBatch(cursor)) {
        std::vector<int64_t> sizes(batch.size());
        std::ranges::transform(batch, sizes.begin(),
                               [&](size_t weight) { return model_->weights[weight].values->elements(); });
        forEachTensor(job, sizes, [&](size_t item) {
            const Tensor& tensor = *model_->weights[batch[item]].values;
            State state = State::Unknowable;
            try {
                if (tensor.whyUnreadable().empty()) {
                    statistics_[batch[item]] = statisticsOf(job, tensor);
                    state = State::Known;
                }
            } catch (const FileChanged&) {
                throw;
            } catch (const Error& error) {
                const std::lock_guard lock(mutex_);
                failures.emplace(batch[item], error.what());
            }
            states_[batch[item]] = state;
            ++ended_;
        });
    }
    if (!failures.empty()) {
        throw Error(failures.begin()->second);
    }
}

} // namespace ws
