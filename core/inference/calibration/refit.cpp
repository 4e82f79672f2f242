#include "inference/calibration/refit.h"

#include "inference/calibration/disk_cache.h"
#include "inference/calibration/input_squares.h"
#include "inference/runner.h"

namespace ws {
namespace {

using Stored = std::map<size_t, std::vector<TensorPtr>>;

std::set<size_t> refittedPositions(const Network& network, const Refitting& refitting) {
    std::set<size_t> observed;
    if (network.head) {
        observed.insert(network.head.position);
    }
    for (const auto& [position, module] : layerMatrices(network)) {
        if (module.isProjected() || module.isConvolution()) {
            observed.insert(position);
        }
    }
    std::erase_if(observed, [&](size_t position) { return !refitting.positions.contains(position); });
    return observed;
}

/// All tokens go through a layer at once, so the widest layer limits them.
int64_t mostRefitTokens(const Network& network, bool isRough) {
    int64_t widest = network.hidden;
    for (const auto& [position, module] : layerMatrices(network)) {
        widest = module.isConvolution() ? widest : std::max({widest, module.inputs(), module.outputs()});
    }
    return isRough ? roughRefitTokens : std::clamp<int64_t>((int64_t{1} << 28) / widest, 16'384, 49'152);
}

/// Stands in for the linear layers of one layer. Its inputs are the original model's and then the edited one's.
class RefitProjector {
public:
    RefitProjector(Session& session, const Refitting& refitting, const Key& key, Stored& stored)
        : session_(session), refitting_(refitting), key_(key), stored_(stored) {}

    Array operator()(const Module& module, const Array& input, const Array& residual) {
        if (!stored_.contains(module.position)) {
            return session_.project(module, input);
        }
        const Array fitted = fit(module, input, residual);
        if (refitting_.isRough) {
            return session_.project(module, input);
        }
        Array output = input.call("new_empty", {Shape{input.size(0), module.outputs()}});
        const auto [original, edited] = sidesOf(input);
        session_.linearOf(session_.matrixOf(module), session_.biasOf(module)).into(original, sidesOf(output).first);
        session_.linearOf(fitted, session_.biasOf(module)).into(edited, sidesOf(output).second);
        return output;
    }

    Array convolve(const Convolution& convolution, const Array& input, const Array& residual) {
        if (!stored_.contains(convolution.module.position)) {
            return session_.convolve(convolution, input);
        }
        const auto rowsOf = [this](const Array& both, const Convolution& reader) {
            return both ? concatenate({patchesOf(sidesOf(both).first, reader), patchesOf(sidesOf(both).second, reader)})
                        : both;
        };
        const Array fitted = fit(convolution.module, rowsOf(input, convolution), rowsOf(residual, {}));
        const auto [original, edited] = sidesOf(input);
        return concatenate({session_.convolve(convolution, original), session_.convolve(convolution, edited, fitted)});
    }

    Array fit(const Module& module, const Array& input, const Array& residual, bool corrects = true) {
        Job& job = session_.job();
        const int64_t slice = module.slice.value_or(0);
        TensorPtr& stored = stored_.at(module.position).at(static_cast<size_t>(slice));
        if (stored) {
            return session_.place(refitting_.decode(job, module, readAll(job, *stored)));
        }
        if (input.handle() != lastInput_.handle()) {
            lastInput_ = input;
            products_.reset();
            const auto [original, edited] = sidesOf(input);
            products_ =
                std::make_unique<InputProducts>(session_, corrects ? original : edited, edited, sidesOf(residual));
            solver_ = refitting_.solverFor(*products_);
        }
        Refitting::Fitted fitted = solver_(job, module, products_->targetFor(session_.matrixOf(module)));
        stored = storeOnDisk(makeKey("of", key_, module.position, slice), std::move(fitted.bytes));
        return session_.place(fitted.values);
    }

private:
    std::pair<Array, Array> sidesOf(const Array& both) const {
        if (!both || refitting_.isRough) {
            return {both, both};
        }
        const int64_t tokens = both.size(0) / 2;
        return {both.rows(0, tokens), both.rows(tokens, tokens)};
    }

    Session& session_;
    const Refitting& refitting_;
    Key key_;
    Stored& stored_;
    Array lastInput_;
    std::unique_ptr<InputProducts> products_;
    Refitting::Solver solver_;
};

class RefitWalk {
public:
    RefitWalk(CalibrationPtr calibration, Refitting refitting)
        : calibration_(std::move(calibration)), refitting_(std::move(refitting)),
          positions_(refittedPositions(calibration_->network(), refitting_)),
          key_(makeKey("refit", calibration_->key(), refitting_.key, refitting_.isRough)) {}

    const Key& key() const { return key_; }

    Stored operator()(Job& job) const {
        Stored stored;
        calibration_->walk(job, [&] { return plan(job, stored); });
        return stored;
    }

private:
    /// Tells whether all of the module's results are at hand.
    bool lookUp(Job& job, const Module& module, Stored& stored) const {
        if (!module || !positions_.contains(module.position)) {
            return true;
        }
        std::vector<TensorPtr>& slices = stored[module.position];
        while (std::ssize(slices) < module.slices()) {
            slices.push_back(findOnDisk(job, makeKey("of", key_, module.position, std::ssize(slices))));
        }
        return std::ranges::count(slices, nullptr) == 0;
    }

    std::optional<Calibration::Walk> plan(Job& job, Stored& stored) const {
        const Network& network = calibration_->network();
        Calibration::Walk walk{key_, network.depth(), 0, 1, mostRefitTokens(network, refitting_.isRough), true};
        for (int64_t layer = 0; layer < network.depth(); ++layer) {
            for (const Module& module : network.layers[static_cast<size_t>(layer)].modules) {
                if (!lookUp(job, module, stored)) {
                    walk.firstUnfinished = std::min(walk.firstUnfinished, layer);
                    walk.end = layer + 1;
                }
            }
        }
        if (!lookUp(job, network.head, stored)) {
            walk.end = network.depth();
            walk.finish = [this, &stored](const Runner& runner, std::vector<States>& passes) {
                runner.finish(passes.front());
                // A head that is the embedding too must stay what it is, so it makes up for no earlier error.
                const Network& run = runner.network();
                const bool isTied = run.inputModules.back().position == run.head.position;
                RefitProjector(runner.session(), refitting_, key_, stored)
                    .fit(run.head, passes.front().values, {}, !isTied);
            };
        }
        if (!refitting_.isRough) {
            walk.begin = std::bind_front(&RefitWalk::addEditedSide, this);
        }
        walk.step = [this, &stored](const Runner& runner, int64_t layer, std::vector<States>& passes) {
            step(runner, layer, passes.front(), stored);
        };
        return walk.end > 0 ? std::optional(walk) : std::nullopt;
    }

    void step(const Runner& runner, int64_t layer, States& states, Stored& stored) const {
        const int64_t half = states.rows() / 2;
        if (refitting_.droppedLayers.contains(layer)) {
            const Array edited = states.values.rows(half, half);
            runner.run(layer, states);
            states.values = concatenate({states.values.rows(0, half), edited});
            return;
        }
        RefitProjector projector(runner.session(), refitting_, key_, stored);
        Observer observer{.project = std::ref(projector),
                          .leastExpertTokens = leastRefitExpertTokens,
                          .copies = refitting_.isRough ? 1 : 2,
                          .convolve = std::bind_front(&RefitProjector::convolve, &projector)};
        if (refitting_.droppedLayers.contains(layer + 1)) {
            States ahead = states;
            runner.run(layer, ahead);
            const Array own = ahead.values.rows(0, half);
            for (int64_t next = layer + 1; refitting_.droppedLayers.contains(next); ++next) {
                runner.run(next, ahead);
            }
            observer.outputShift = concatenate({ahead.values.rows(0, half) - own, own.zeros(own.shape())});
        }
        runner.run(layer, states, &observer);
    }

    void addEditedSide(const Runner& runner, States& states) const {
        States edited = states;
        if (refitting_.embed) {
            Pass pass{runner.session(), edited};
            refitting_.embed(pass);
        }
        states = joined({states, edited});
    }

    CalibrationPtr calibration_;
    Refitting refitting_;
    std::set<size_t> positions_;
    Key key_;
};

} // namespace

Refit::Refit(const CalibrationPtr& calibration, const Refitting& refitting)
    : positions_(refittedPositions(calibration->network(), refitting)),
      result_(RefitWalk(calibration, refitting).key(), RefitWalk(calibration, refitting)) {}

} // namespace ws
