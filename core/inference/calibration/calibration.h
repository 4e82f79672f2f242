#pragma once

// Runs a model on sample data, a layer at a time, for every edit that goes by what its layers see.

#include "compute/device_request.h"
#include "inference/calibration/calibration_settings.h"
#include "inference/encoders/encoder_network.h"

namespace ws {

class Runner;
class Session;
struct States;

/// One model with its sample data. It runs nothing until it is walked.
class Calibration {
public:
    struct Walk {
        Key key{}; ///< Of what it computes, which a stopped walk is resumed by
        /// The results of the layers before this one are at hand, so a walk may begin anywhere up to it.
        int64_t firstUnfinished = 0;
        int64_t end = 0; ///< The layer before which it stops
        int64_t runsOfEachLayer = 1;
        int64_t mostTokens = 0;
        bool isOnePass = false; ///< All tokens are in one `States`
        /// If not 0, the sequences are cut to this length, and lie between those that a walk of as many tokens takes.
        int64_t heldOutLength = 0;
        /// May add to the embedded states.
        std::function<void(const Runner&, States&)> begin{};
        std::function<void(const Runner&, int64_t layer, std::vector<States>&)> step{};
        /// Gets the last layer's output.
        std::function<void(const Runner&, std::vector<States>&)> finish{};
    };

    /// Fails unless the model can be run on this data.
    Calibration(Job& job, Model model, CalibrationSettings settings, DeviceRequest device);

    const Model& model() const { return model_; }
    const Network& network() const { return network_; }
    /// Equal keys give equal inputs.
    const Key& key() const { return key_; }
    /// Identifies the data, for an export to record. It gives away neither a text nor its path.
    const std::string& dataHash() const { return dataHash_; }
    /// Such as "the model's own text and notes.txt".
    std::string dataName() const;
    /// Whether the data is too little to stand for what the model will see.
    bool isScarce() const;
    int64_t windowLength() const;

    /// Only one walk runs at a time in a process. `plan` is called when it is this one's turn, since another may have
    /// left the results in the cache meanwhile, and returns nothing if all are at hand.
    void walk(Job& job, const std::function<std::optional<Walk>()>& plan) const;

private:
    using Sequence = std::vector<TokenId>;

    double operationsOf(const Walk& walk) const;
    void take(Session& session, const Walk& walk) const;
    void readLanguageData(Job& job);
    void readExampleData(Job& job);
    std::vector<States> embedExamples(Session& session, const Walk& walk) const;
    std::vector<Sequence> sequences(const Runner& runner, const Walk& walk) const;
    std::vector<States> embed(const Runner& runner, const Walk& walk) const;

    Model model_;
    EncoderNetwork network_; ///< Of a language model, only what a `Network` has
    Examples examples_{};    ///< None for a language model
    TokenizerPtr tokenizer_;
    CalibrationSettings settings_;
    DeviceRequest device_;
    std::string text_;
    std::string dataHash_;
    Key key_;
};

/// Every tenth of a person's examples, up to 64, is not calibrated on, and so can measure the result. There may be
/// none.
Examples heldOutPartOf(const Examples& examples);

using CalibrationPtr = std::shared_ptr<const Calibration>;

/// A result that is computed when first needed, and then stays with its holders. The job's cache serves the same recipe
/// applied again.
template <typename Result>
class OnDemand {
public:
    OnDemand(const Key& key, std::function<Result(Job&)> compute) : key_(key), compute_(std::move(compute)) {}

    const Key& key() const { return key_; }

    std::shared_ptr<const Result> get(Job& job) const {
        std::shared_ptr<const Result> result = result_.load();
        if (!result) {
            result_ = result = job.cache().get(key_, [&] { return compute_(job); });
        }
        return result;
    }

private:
    Key key_;
    std::function<Result(Job&)> compute_;
    mutable std::atomic<std::shared_ptr<const Result>> result_;
};

} // namespace ws
