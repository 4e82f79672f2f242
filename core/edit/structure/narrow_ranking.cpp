#include "edit/structure/narrow_ranking.h"

#include "analysis/statistics/norms.h"
#include "base/text.h"
#include "tensor/layout.h"

#include <cmath>
#include <numeric>

namespace ws {
namespace {

/// A channel is dead below this share of the median strength of those that stay. The channels of trained models lie
/// within a few powers of two of each other.
constexpr double deadShare = 1e-3;

struct ChosenChannels {
    std::vector<int64_t> indices;

    size_t heapBytes() const { return indices.capacity() * sizeof(int64_t); }
};

/// The norms along the dimension that holds the channels, within one expert's matrix.
std::vector<double> normsAlongChannels(Job& job, const MlpTensors::Matrix& matrix, int64_t expert) {
    const Shape& shape = matrix.values->shape();
    const Shape sides(shape.end() - 2, shape.end());
    const TensorPtr own =
        shape.size() == 2 ? matrix.values : sliced(matrix.values, expert * elementCount(sides), sides);
    const auto both = normsOf(job, *own);
    std::vector<double> norms = matrix.place.dimension + 1 == shape.size() ? both->columns : both->rows;
    if (matrix.bias) {
        std::vector<double> bias(norms.size());
        readDoubles(matrix.bias->prepare(job), matrix.bias->dtype(), {expert * std::ssize(bias), std::ssize(bias)},
                    bias.data());
        std::ranges::transform(norms, bias, norms.begin(), [](double norm, double offset) {
            return std::isfinite(offset) ? std::hypot(norm, offset) : norm;
        });
    }
    return norms;
}

/// Zero times an overflowed norm would be NaN, which has no order.
double productOfNorms(double first, double second) {
    return first == 0 || second == 0 ? 0 : first * second;
}

std::vector<double> strengthsByWeights(Job& job, const MlpTensors& mlp, int64_t expert) {
    std::vector<double> strengths = normsAlongChannels(job, mlp.contracting, expert);
    for (const MlpTensors::Matrix& matrix : mlp.expanding) {
        const std::vector<double> norms = normsAlongChannels(job, matrix, expert);
        for (int64_t copy = 0; copy < matrix.place.copies; ++copy) {
            for (int64_t channel = 0; channel < mlp.width; ++channel) {
                double& strength = strengths[static_cast<size_t>(channel)];
                strength = productOfNorms(
                    strength, norms[static_cast<size_t>(matrix.place.positionOf(channel, copy, mlp.width))]);
            }
        }
    }
    return strengths;
}

void requireDead(const MlpTensors& mlp, std::vector<double> strengths, int64_t count, const std::string& whyNotRun) {
    std::ranges::sort(strengths);
    const double limit = deadShare * *(strengths.end() - (count + 1) / 2);
    const int64_t dead = std::ranges::upper_bound(strengths, limit) - strengths.begin();
    if (dead < mlp.width - count) {
        fail("{} Without running it, narrowing removes only channels whose weights are all but zero, and '{}' has {} "
             "of those, not {}. Ranking by the weights alone (--by-weights) removes them anyway, but usually ruins a "
             "model until it is trained again.",
             whyNotRun, mlp.name, formatCount(dead), formatCount(mlp.width - count));
    }
}

using Strengths = std::function<std::vector<double>(Job&, int64_t expert)>;

KeptIndicesPtr keepStrongest(const MlpTensors& mlp, int64_t count, const Key& ranking, Strengths strengthsOf) {
    const Key key = makeKey("strongest channels", ranking, count);
    auto choose = [count, experts = mlp.contracting.place.experts, strengthsOf = std::move(strengthsOf)](Job& job) {
        ChosenChannels chosen;
        for (int64_t expert = 0; expert < experts; ++expert) {
            const std::vector<double> strengths = strengthsOf(job, expert);
            std::vector<int64_t> order(strengths.size());
            std::iota(order.begin(), order.end(), 0);
            std::ranges::stable_sort(order, {},
                                     [&](int64_t channel) { return strengths[static_cast<size_t>(channel)]; });
            std::sort(order.end() - count, order.end());
            chosen.indices.insert(chosen.indices.end(), order.end() - count, order.end());
        }
        return chosen;
    };
    return std::make_shared<const KeptIndices>(
        KeptIndices{key, count, [key, choose = std::move(choose)](Job& job) {
                        return job.cache().get(key, [&] { return choose(job); })->indices;
                    }});
}

Key keyOfWeights(const MlpTensors& mlp) {
    Key key = makeKey("contracting", mlp.contracting.values->key(), mlp.contracting.place.dimension);
    for (const MlpTensors::Matrix& matrix : mlp.expanding) {
        key = makeKey("expanding", key, matrix.values->key(), matrix.place.dimension, matrix.place.isInterleaved,
                      matrix.bias ? matrix.bias->key() : Key());
    }
    return key;
}

} // namespace

KeptIndicesPtr rankByActivations(const MlpTensors& mlp, int64_t count,
                                 const std::shared_ptr<const InputSquares>& inputs) {
    const Key key = makeKey("activations", inputs->key(), mlp.contractingPosition);
    return keepStrongest(mlp, count, key, [mlp, inputs](Job& job, int64_t expert) {
        // The product of the norms is in the same order as the product of their squares.
        const InputSquares::Norms activations = inputs->normsOf(job, mlp.contractingPosition);
        std::vector<double> strengths = normsAlongChannels(job, mlp.contracting, expert);
        std::transform(strengths.begin(), strengths.end(), activations->begin() + expert * mlp.width, strengths.begin(),
                       productOfNorms);
        return strengths;
    });
}

KeptIndicesPtr rankByWeights(const MlpTensors& mlp, int64_t count) {
    return keepStrongest(mlp, count, keyOfWeights(mlp),
                         [mlp](Job& job, int64_t expert) { return strengthsByWeights(job, mlp, expert); });
}

KeptIndicesPtr rankDeadChannels(const MlpTensors& mlp, int64_t count, const std::string& whyNotRun) {
    return keepStrongest(mlp, count, makeKey("dead channels", keyOfWeights(mlp)),
                         [mlp, count, whyNotRun](Job& job, int64_t expert) {
                             std::vector<double> strengths = strengthsByWeights(job, mlp, expert);
                             requireDead(mlp, strengths, count, whyNotRun);
                             return strengths;
                         });
}

} // namespace ws
