#include "inference/calibration/input_squares.h"

#include "inference/calibration/disk_cache.h"
#include "inference/runner.h"

#include <cmath>

namespace ws {
namespace {

/// The states of all of them are held at once. Wanda's authors use as many.
constexpr int64_t mostMeasuredTokens = 1 << 18;
/// In each pass.
constexpr int64_t leastMeasuredByExpert = 128;

InputSquares::Sums sumsIn(Job& job, const Tensor& stored, const Module& module) {
    const std::vector<float> values = valuesIn<float>(readAll(job, stored));
    return {{values.begin(), values.end() - module.slices()}, {values.end() - module.slices(), values.end()}};
}

InputSquares::Norms rootsOf(std::vector<float> squares) {
    std::ranges::transform(squares, squares.begin(), [](float sum) { return std::sqrt(sum); });
    return std::make_shared<const std::vector<float>>(std::move(squares));
}

/// Sums of floats in double are all but exact, so the order in which threads add theirs does not show.
std::vector<double> columnSquaresOf(Session& session, const Array& input) {
    const int64_t rows = input.size(0);
    const int64_t most = rowsInPart(session, rows);
    std::vector<Array> parts(static_cast<size_t>(ceilDiv(rows, most)));
    session.forEach(std::ssize(parts), [&](int64_t index) {
        const Array own = input.rows(index * most, std::min(most, rows - index * most)).to(ArrayType::Float32);
        parts[static_cast<size_t>(index)] = (own * own).sum(0, true);
    });
    return concatenate(parts).to(ArrayType::Float64).sum(0).doubles();
}

class SquaresWalk {
public:
    SquaresWalk(CalibrationPtr calibration, std::set<size_t> matrices, InputSquares::Edit edit)
        : calibration_(std::move(calibration)), matrices_(std::move(matrices)), edit_(std::move(edit)),
          key_(makeKey("input squares", calibration_->key(), edit_.key,
                       std::vector(matrices_.begin(), matrices_.end()))) {}

    const Key& key() const { return key_; }

    std::map<size_t, TensorPtr> operator()(Job& job) const {
        std::map<size_t, TensorPtr> found;
        calibration_->walk(job, [&] { return plan(job, found); });
        return found;
    }

private:
    Key keyOf(size_t position) const { return makeKey("of", key_, position); }

    std::vector<Module> matricesOf(int64_t layer) const {
        std::vector<Module> own = calibration_->network().layers[static_cast<size_t>(layer)].modules;
        std::erase_if(own, [&](const Module& module) { return !matrices_.contains(module.position); });
        return own;
    }

    std::optional<Calibration::Walk> plan(Job& job, std::map<size_t, TensorPtr>& found) const {
        Calibration::Walk walk{key_, INT64_MAX, 0, edit_.apply ? 2 : 1, mostMeasuredTokens};
        for (int64_t layer = 0; layer < calibration_->network().depth(); ++layer) {
            for (const Module& module : matricesOf(layer)) {
                found[module.position] = findOnDisk(job, keyOf(module.position));
                if (!found[module.position]) {
                    walk.firstUnfinished = std::min(walk.firstUnfinished, layer);
                    walk.end = layer + 1;
                }
            }
        }
        walk.step = [this, &found](const Runner& runner, int64_t layer, std::vector<States>& passes) {
            std::vector<States> inputs = edit_.apply ? passes : std::vector<States>();
            measure(runner, layer, passes, found);
            if (edit_.apply) {
                passes = std::move(inputs);
                runEdited(runner, layer, passes, found);
            }
        };
        return walk.end > 0 ? std::optional(walk) : std::nullopt;
    }

    void measure(const Runner& runner, int64_t layer, std::vector<States>& passes,
                 std::map<size_t, TensorPtr>& found) const {
        // The sums of each slice, and then their counts.
        std::map<size_t, std::vector<double>> totals;
        for (const Module& module : matricesOf(layer)) {
            totals[module.position].resize(static_cast<size_t>(module.slices() * (module.inputs() + 1)));
        }
        std::mutex mutex;
        Observer observer{.leastExpertTokens = leastMeasuredByExpert};
        observer.seeInput = [&](const Module& module, const Array& input) {
            if (const auto own = totals.find(module.position); own != totals.end()) {
                const std::vector<double> squares = columnSquaresOf(runner.session(), input);
                const std::scoped_lock lock(mutex);
                const auto sums = own->second.begin() + module.slice.value_or(0) * module.inputs();
                std::transform(squares.begin(), squares.end(), sums, sums, std::plus());
                *(own->second.end() - module.slices() + module.slice.value_or(0)) += static_cast<double>(input.size(0));
            }
        };
        for (States& states : passes) {
            runner.run(layer, states, &observer);
        }
        for (const auto& [position, sums] : totals) {
            std::vector<float> values(sums.size());
            std::ranges::transform(sums, values.begin(),
                                   [&](double sum) { return sums.back() > 0 ? static_cast<float>(sum) : 1; });
            if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
                fail(
                    "The inputs of '{}' hold NaN or infinity, so they cannot rank it; look for the cause with `check`.",
                    calibration_->model().weights[position].name);
            }
            found[position] = found[position] ? found[position] : storeOnDisk(keyOf(position), bytesOfAll(values));
        }
    }

    void runEdited(const Runner& runner, int64_t layer, std::vector<States>& passes,
                   const std::map<size_t, TensorPtr>& found) const {
        std::map<size_t, TensorPtr> edited;
        for (const Module& module : matricesOf(layer)) {
            const InputSquares::Sums sums = sumsIn(runner.session().job(), *found.at(module.position), module);
            edited[module.position] = edit_.apply(module.position, module.weight, rootsOf(sums.squares));
        }
        const Observer observer{[&](Module module, const Array& input, const Array& /*residual*/) {
            module.weight = edited.contains(module.position) ? edited[module.position] : module.weight;
            return runner.session().project(module, input);
        }};
        for (States& states : passes) {
            runner.run(layer, states, &observer);
        }
    }

    CalibrationPtr calibration_;
    std::set<size_t> matrices_;
    InputSquares::Edit edit_;
    Key key_;
};

} // namespace

InputSquares::InputSquares(const CalibrationPtr& calibration, const std::set<size_t>& matrices, const Edit& edit)
    : modules_(layerMatrices(calibration->network())),
      result_(SquaresWalk(calibration, matrices, edit).key(), SquaresWalk(calibration, matrices, edit)) {}

InputSquares::Sums InputSquares::sumsOf(Job& job, size_t position) const {
    return sumsIn(job, *result_.get(job)->at(position), modules_.at(position));
}

InputSquares::Norms InputSquares::normsOf(Job& job, size_t position) const {
    return rootsOf(sumsOf(job, position).squares);
}

std::map<size_t, Module> layerMatrices(const Network& network) {
    std::map<size_t, Module> matrices;
    for (const NetworkLayer& layer : network.layers) {
        for (const Module& module : layer.modules) {
            if (module.part.isMatrix() || module.isProjected() || module.isConvolution()) {
                matrices.emplace(module.position, module);
            }
        }
    }
    return matrices;
}

} // namespace ws
