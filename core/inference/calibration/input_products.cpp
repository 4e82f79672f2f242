#include "inference/calibration/input_products.h"

#include "base/checked.h"
#include "base/error.h"

#include <cmath>
#include <random>

namespace ws {
namespace {

/// A few tokens, such as the first, have values thousands of times the others', and the next norm scales their errors
/// down as much. None counts for more than this many ordinary ones.
constexpr double heaviestToken = 4;
/// Each feature is damped by this share of its own energy, by more where there are few tokens for each feature, and by
/// a share of the median energy, since other data may use the features that this data does not.
constexpr double ownDamping = 0.005;
constexpr double fewTokensDamping = 0.5;
constexpr double medianDamping = 0.03;

/// For each row, its energy over the median row's.
Array relativeEnergies(const Array& rows) {
    const Array energies = rows.call("linalg_vector_norm", {2, Shape{1}, true}).call("square_");
    return energies / (energies.call("median") + energies.call("mean") * 1e-7 + 1e-30);
}

/// The share of a correction that the two halves of the data agree on, for each band of whitened features. The rest
/// would fit only this data.
Array agreedShares(const Array& first, const Array& second) {
    constexpr size_t band = 32;
    const std::vector<double> agreed = (first * second).sum(1).doubles();
    const std::vector<double> whole = (first + second).call("square_").sum(1).doubles();
    std::vector<float> shares(agreed.size());
    for (size_t start = 0; start < shares.size(); start += band) {
        const size_t end = std::min(start + band, shares.size());
        double signal = 0;
        double total = 0;
        for (size_t index = start; index < end; ++index) {
            signal += 4 * agreed[index];
            total += whole[index];
        }
        const double share = total > 0 ? std::clamp(signal / total, 0.0, 1.0) : 0;
        std::fill_n(shares.begin() + static_cast<int64_t>(start), end - start, static_cast<float>(share));
    }
    return Array::of(shares).beside(first).unsqueeze(1);
}

} // namespace

Array patchesOf(const Array& maps, const Convolution& convolution) {
    constexpr int64_t mostRows = 32'768;
    const Shape shape = convolution.module ? convolution.module.weight->shape() : Shape(4, 1);
    const int64_t pictures = maps.size(0);
    std::mt19937 random(0); // The places must repeat.
    std::vector<Array> rows;
    for (int64_t picture = 0; picture < pictures; ++picture) {
        const Array all = maps.rows(picture, 1)
                              .call("im2col", {Shape{shape[2], shape[3]}, Shape(2, 1), Shape(2, convolution.padding),
                                               Shape(2, convolution.stride)})
                              .select(0, 0);
        const int64_t count = std::min(all.size(1), ceilDiv(mostRows, pictures));
        std::vector<int64_t> places;
        for (int64_t index = 0; index < count; ++index) {
            const int64_t first = index * all.size(1) / count;
            places.push_back(first + static_cast<int64_t>(random()) % ((index + 1) * all.size(1) / count - first));
        }
        rows.push_back(all.take(1, Array::of(places).beside(all)).transpose());
    }
    return concatenate(rows);
}

InputProducts::InputProducts(const Session& session, Array original, Array edited, std::pair<Array, Array> residuals)
    : session_(session), original_(std::move(original)), edited_(std::move(edited)), residuals_(std::move(residuals)) {
    Array energies = relativeEnergies(original_);
    energies = residuals_.first ? energies.call("maximum", {relativeEnergies(residuals_.first)}) : energies;
    tokenWeights_ = (energies * (1 / heaviestToken)).call("clamp_min_", {1.0}).call("reciprocal_");
    const int64_t size = edited_.size(1);
    const Array lower = edited_.zeros({size, size});
    forEachRun([&](int64_t first, int64_t count, size_t /*half*/) {
        addLowerProducts(session.job(), session.precision(), lower,
                         (edited_.rows(first, count) * tokenWeights_.rows(first, count).call("sqrt")));
    });
    const Array places = lower.call("new_ones", {Shape{size}}).call("cumsum", {0});
    products_ = places.unsqueeze(1).call("ge.Tensor", {places}).call("where.self", {lower, lower.transpose()});
    const Array diagonal = products_.call("diagonal");
    const double mean = diagonal.call("mean").doubles().front();
    if (!std::isfinite(mean)) {
        fail("A layer's inputs hold NaN or infinity, so it cannot be calibrated; look for the cause with `check`.");
    }
    const double floor = mean > 0 ? medianDamping * diagonal.call("median").doubles().front() + 1e-6 * mean : 1;
    const double share =
        ownDamping + fewTokensDamping * static_cast<double>(size) / static_cast<double>(edited_.size(0));
    diagonal.call("mul_.Scalar", {1 + share}).call("add_.Scalar", {floor});
    if (original_.handle() != edited_.handle()) {
        order_ = diagonal.call("argsort.stable", {true, 0, true});
        scales_ = diagonal.take(0, order_).call("rsqrt").unsqueeze(1);
        factor_ = (products_.take(0, order_).take(1, order_) * scales_ * scales_.transpose()).call("linalg_cholesky");
    }
}

void InputProducts::forEachRun(const std::function<void(int64_t, int64_t, size_t)>& visit) const {
    const int64_t tokens = edited_.size(0);
    const int64_t length = ceilDiv(tokens, 2 * ceilDiv(tokens, 4096));
    for (int64_t first = 0; first < tokens; first += length) {
        visit(first, std::min(length, tokens - first), static_cast<size_t>(first / length % 2));
    }
}

InputProducts::Halves InputProducts::correlate(const std::function<Array(int64_t, int64_t)>& errors) const {
    Halves sums;
    forEachRun([&](int64_t first, int64_t count, size_t half) {
        const Array weighted = errors(first, count).call("mul_.Tensor", {tokenWeights_.rows(first, count)});
        if (!sums[0]) {
            sums = {edited_.zeros({edited_.size(1), weighted.size(1)}),
                    edited_.zeros({edited_.size(1), weighted.size(1)})};
        }
        addProducts(session_.job(), session_.precision(), sums.at(half), edited_.rows(first, count), weighted);
    });
    for (Array& sum : sums) {
        sum = factor_.call("linalg_solve_triangular", {sum.take(0, order_) * scales_, false});
    }
    return sums;
}

Array InputProducts::withOriginalSpread(const Array& fitted, const Array& columns) const {
    const auto spreadOf = [](const Array& outputs) { return outputs.callForPair("std_mean.dim", {Shape{0}}); };
    const Array wanted = original_.call("linear", {lastMatrix_});
    const auto [deviations, means] =
        spreadOf(residuals_.first ? wanted + residuals_.first - residuals_.second : wanted);
    const auto [ownDeviations, ownMeans] = spreadOf(edited_.call("linear", {fitted}));
    const Array scales =
        ((deviations + 1e-20) / (ownDeviations + 1e-20)).call("nan_to_num_", {1.0}).call("clamp_", {1 / 1.5, 1.5});
    // There may be no bias, so a mean is moved by the combination of the inputs that is most nearly constant.
    const Array inputMeans = edited_.call("mean.dim", {Shape{0}}).take(0, columns).unsqueeze(1);
    const Array constant =
        inputMeans.call("cholesky_solve", {products_.take(0, columns).take(1, columns).call("linalg_cholesky")});
    const Array shifts =
        (means - ownMeans * scales).unsqueeze(1) * (constant / ((constant * inputMeans).sum(0) + 1e-30)).transpose();
    return (fitted * scales.unsqueeze(1)).call("index_add_", {1, columns, shifts});
}

Array InputProducts::targetFor(const Array& matrix) {
    lastMatrix_ = matrix;
    if (!factor_) {
        return matrix;
    }
    const auto inputErrors = [&](int64_t first, int64_t count) {
        return original_.rows(first, count) - edited_.rows(first, count);
    };
    Halves halves;
    // Matrices that share an input share its correlations. One with few outputs is cheaper by itself.
    if (residuals_.first || (2 * matrix.size(0) < matrix.size(1) && !inputCorrelations_)) {
        const Linear linear = session_.linearOf(matrix);
        halves = correlate([&](int64_t first, int64_t count) {
            const Array errors = linear(inputErrors(first, count));
            return residuals_.first ? errors.call("add_.Tensor", {residuals_.first.rows(first, count)})
                                          .call("sub_.Tensor", {residuals_.second.rows(first, count)})
                                    : errors;
        });
    } else {
        if (!inputCorrelations_) {
            inputCorrelations_ = correlate(inputErrors);
        }
        std::ranges::transform(*inputCorrelations_, halves.begin(),
                               [&](const Array& half) { return half.call("linear", {matrix}); });
    }
    const Array agreed = (halves[0] + halves[1]) * agreedShares(halves[0], halves[1]);
    const Array ordered = factor_.transpose().call("linalg_solve_triangular", {agreed, true}) * scales_;
    // What was pruned stays zero.
    return matrix + ordered.take(0, order_.call("argsort")).transpose() * matrix.call("ne.Scalar", {0});
}

} // namespace ws
