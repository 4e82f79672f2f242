#include "inference/calibration/unit_importance.h"

#include "inference/calibration/disk_cache.h"
#include "inference/calibration/input_products.h"
#include "inference/calibration/refit.h"
#include "inference/runner.h"

#include <cmath>
#include <numeric>

namespace ws {
namespace {

constexpr int64_t mostRankingTokens = 24'576;

/// The columns of these units.
Array columnsOfUnits(std::span<const int64_t> units, int64_t length, const Array& beside) {
    std::vector<int64_t> columns(units.size() * static_cast<size_t>(length));
    for (auto next = columns.begin(); const int64_t unit : units) {
        std::iota(next, next + length, unit * length);
        next += length;
    }
    return Array::of(columns).beside(beside);
}

/// A unit may be cheap only while another one stays. Puts first the candidates whose cost does not depend much on those
/// before them, and returns their number, which is at least 1. `own` has each unit's square of the inverse.
size_t moveIndependentFirst(std::span<int64_t> candidates, const Array& inverse, const Array& own) {
    const Array columns = columnsOfUnits(candidates, own.size(1), inverse);
    const auto pivotsOf = [](const Array& squares) {
        return squares.call("linalg_cholesky").call("diagonal", {0, -2, -1}).reshape({-1});
    };
    const Array alone = pivotsOf(own.take(0, Array::of(candidates).beside(own)));
    const Array ratios = pivotsOf(inverse.take(0, columns).take(1, columns)) / alone;
    const std::vector<double> left =
        ratios.reshape({std::ssize(candidates), -1}).call("mean.dim", {Shape{1}}).doubles();
    size_t count = 1;
    for (size_t index = 1; index < candidates.size(); ++index) {
        if (constexpr double mostlyLeft = 0.8; left[index] > mostlyLeft) {
            std::swap(candidates[count++], candidates[index]);
        }
    }
    return count;
}

/// Removes the units that cost least, a few at a time, while least squares moves their work to the others. So of two
/// units that do the same, only one is cheap.
std::vector<float> eliminationCosts(Job& job, const Array& products, Array matrix, int64_t length) {
    constexpr int64_t rounds = 48;
    const double energy = (matrix.matmul(products) * matrix).sum(1).sum(0).doubles().front();
    Array inverse = products.to(ArrayType::Float64).call("linalg_cholesky").call("cholesky_inverse");
    matrix = matrix.transpose().to(ArrayType::Float64).call("contiguous");
    std::vector<int64_t> left(static_cast<size_t>(products.size(0) / length));
    std::iota(left.begin(), left.end(), 0);
    std::vector<float> importance(left.size());
    const int64_t atOnce = ceilDiv(std::ssize(left), rounds);
    for (float last = 0; !left.empty(); job.throwIfCancelled()) {
        const int64_t count = std::ssize(left);
        const Array own = inverse.reshape({count, length, count, length})
                              .call("diagonal", {0, 0, 2})
                              .call("permute", {Shape{2, 0, 1}});
        const Array rows = matrix.reshape({count, length, -1});
        const Array costs = (own.call("linalg_inv") * rows.matmul(rows.transpose())).sum(2).sum(1);
        const std::vector<double> values = costs.doubles();
        std::vector<int64_t> order = costs.call("argsort.stable", {true, 0, false}).integers();
        const auto going = std::span(order).first(
            moveIndependentFirst(std::span(order).first(static_cast<size_t>(std::min(atOnce, count))), inverse, own));
        const auto staying = std::span(order).subspan(going.size());
        for (const int64_t unit : going) {
            // They rise strictly, so that they give the order again.
            const auto share = static_cast<float>(energy > 0 ? values[static_cast<size_t>(unit)] / energy : 0);
            last = importance[static_cast<size_t>(left[static_cast<size_t>(unit)])] =
                std::fmax(share, std::nextafter(last, HUGE_VALF));
        }
        std::ranges::sort(staying);
        const Array gone = columnsOfUnits(going, length, inverse);
        const Array rest = columnsOfUnits(staying, length, inverse);
        const Array across = inverse.take(0, gone).take(1, rest);
        const Array shares = inverse.take(0, gone).take(1, gone).call("linalg_inv").matmul(across).transpose();
        matrix = matrix.take(0, rest).call("addmm_", {shares, matrix.take(0, gone), 1, -1});
        inverse = inverse.take(0, rest).take(1, rest).call("addmm_", {shares, across, 1, -1});
        std::ranges::transform(staying, staying.begin(), [&](int64_t unit) { return left[static_cast<size_t>(unit)]; });
        left.assign(staying.begin(), staying.end());
    }
    return importance;
}

/// A few tokens have far larger states than the rest, and a layer matters if it changes either kind.
float changeOfStates(const Array& before, const Array& after) {
    const Array changes = (after - before).call("square_").sum(1);
    const Array energies = (after * after).sum(1) + 1e-30;
    return std::max((changes / energies).call("mean").floats().front(),
                    (changes.sum(0) / energies.sum(0)).floats().front());
}

class ImportanceWalk {
public:
    using Units = UnitImportance::Units;
    using Found = std::map<size_t, TensorPtr>;

    ImportanceWalk(CalibrationPtr calibration, Units units, std::map<size_t, UnitImportance::Inputs> matrices)
        : calibration_(std::move(calibration)), units_(units), matrices_(std::move(matrices)),
          key_(makeKey("unit importance", calibration_->key(), units)) {
        for (const auto& [position, inputs] : matrices_) {
            key_ = makeKey("of matrix", key_, position, inputs.length);
        }
    }

    const Key& key() const { return key_; }

    Found operator()(Job& job) const {
        Found found;
        calibration_->walk(job, [&] { return plan(job, found); });
        return found;
    }

private:
    using Values = std::map<size_t, std::vector<float>>;

    std::set<size_t> ownersIn(int64_t layer) const {
        std::set<size_t> owners;
        for (const Module& module : calibration_->network().layers[static_cast<size_t>(layer)].modules) {
            if (units_ == Units::Layers || (units_ == Units::Experts && module.part.block == Block::Experts)) {
                owners.insert(static_cast<size_t>(layer));
            } else if (matrices_.contains(module.position)) {
                owners.insert(module.position);
            }
        }
        return owners;
    }

    std::optional<Calibration::Walk> plan(Job& job, Found& found) const {
        Calibration::Walk walk{
            .key = key_, .firstUnfinished = INT64_MAX, .mostTokens = mostRankingTokens, .isOnePass = true};
        for (int64_t layer = 0; layer < calibration_->network().depth(); ++layer) {
            for (const size_t owner : ownersIn(layer)) {
                found[owner] = findOnDisk(job, makeKey("of", key_, owner));
                if (!found[owner]) {
                    walk.firstUnfinished = std::min(walk.firstUnfinished, layer);
                    walk.end = layer + 1;
                }
            }
        }
        walk.step = [this, &found](const Runner& runner, int64_t layer, std::vector<States>& passes) {
            Values values = measure(runner, layer, passes.front());
            for (const size_t owner : ownersIn(layer)) {
                if (!std::ranges::all_of(values[owner], [](float value) { return std::isfinite(value); })) {
                    fail("Layer {} computes NaN or infinity, so it cannot be ranked; look for the cause with `check`.",
                         layer);
                }
                found[owner] = storeOnDisk(makeKey("of", key_, owner), bytesOfAll(values[owner]));
            }
        };
        return walk.end > 0 ? std::optional(walk) : std::nullopt;
    }

    Values measure(const Runner& runner, int64_t layer, States& states) const {
        Values values;
        // Each expert gets a token, and so a value.
        Observer observer =
            units_ == Units::Inputs ? inputObserver(runner.session(), values) : Observer{.leastExpertTokens = 1};
        std::vector<float>& own = values[units_ == Units::Inputs ? SIZE_MAX : static_cast<size_t>(layer)];
        if (units_ == Units::Experts) {
            observer.seeExpert = [&own](const ExpertUse& use) {
                own.push_back((use.outputs.call("linalg_vector_norm", {2, Shape{1}}) * use.weights)
                                  .call("square_")
                                  .sum(0)
                                  .floats()
                                  .front());
            };
        }
        const Array before = states.values;
        runner.run(layer, states, units_ == Units::Layers ? nullptr : &observer);
        const float total = std::accumulate(own.begin(), own.end(), 1e-30F);
        std::ranges::transform(own, own.begin(), [total](float value) { return value / total; });
        if (units_ == Units::Layers) {
            own = {changeOfStates(before, states.values)};
        }
        return values;
    }

    Observer inputObserver(Session& session, Values& values) const {
        const auto rank = [this, &session, &values](const Module& module, const Array& input, const Array& residual) {
            const UnitImportance::Inputs& inputs = matrices_.at(module.position);
            Array matrix = session.matrixOf(module);
            if (inputs.gains) {
                matrix =
                    matrix *
                    (session.load(inputs.gains) * (session.load(inputs.variances) + 1e-5).call("rsqrt")).unsqueeze(1);
            }
            const Array products = InputProducts(session, input, input, {residual, residual}).products();
            std::ranges::copy(eliminationCosts(session.job(), products, matrix, inputs.length),
                              std::back_inserter(values[module.position]));
        };
        Observer observer{.leastExpertTokens = leastRefitExpertTokens};
        observer.project = [this, &session, rank](const Module& module, const Array& input, const Array& residual) {
            if (matrices_.contains(module.position)) {
                rank(module, input, residual);
            }
            return session.project(module, input);
        };
        observer.convolve = [this, &session, rank](const Convolution& convolution, const Array& input,
                                                   const Array& /*residual*/) {
            if (matrices_.contains(convolution.module.position)) {
                rank(convolution.module, patchesOf(input, convolution), {});
            }
            return session.convolve(convolution, input);
        };
        return observer;
    }

    CalibrationPtr calibration_;
    Units units_;
    std::map<size_t, UnitImportance::Inputs> matrices_;
    Key key_;
};

} // namespace

UnitImportance::UnitImportance(const CalibrationPtr& calibration, Units units, const std::map<size_t, Inputs>& matrices)
    : result_(ImportanceWalk(calibration, units, matrices).key(), ImportanceWalk(calibration, units, matrices)) {}

std::vector<float> UnitImportance::of(Job& job, size_t owner) const {
    return valuesIn<float>(readAll(job, *result_.get(job)->at(owner)));
}

} // namespace ws
