#include "compute/feedback_plan.h"

#include "compute/cpu/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace ws {
namespace {

constexpr int64_t fixedStageColumns = 32;

/// Sorts runs of `length` columns by falling energy. The first to be rounded have the most others to make up for them.
void sortRuns(std::span<int64_t> order, int64_t length, const std::vector<double>& energies) {
    std::vector<std::pair<double, int64_t>> runs;
    for (int64_t first = 0; first < std::ssize(order); first += length) {
        double energy = 0;
        for (const int64_t column : order.subspan(static_cast<size_t>(first), static_cast<size_t>(length))) {
            energy += energies[static_cast<size_t>(column)];
        }
        runs.emplace_back(-energy, order[static_cast<size_t>(first)]);
    }
    std::ranges::sort(runs);
    auto place = order.begin();
    for (const auto& run : runs) {
        std::iota(place, place + length, run.second);
        place += length;
    }
}

std::vector<int64_t> roundingOrder(const std::vector<double>& energies, int64_t group, int64_t unit) {
    std::vector<int64_t> order(energies.size());
    std::iota(order.begin(), order.end(), 0);
    sortRuns(order, group, energies);
    for (auto first = order.begin(); first != order.end(); first += group) {
        sortRuns({first, first + group}, unit, energies);
    }
    return order;
}

/// R, from the Cholesky factor of H in reverse order.
class UpperFactor {
public:
    UpperFactor(const float* lower, int64_t size) : lower_(lower), size_(size) {}

    float at(int64_t row, int64_t column) const {
        return row <= column ? lower_[(size_ - row) * size_ - 1 - column] : 0;
    }

    /// The inverse of the square on the diagonal that has these columns.
    std::vector<float> inverse(Range square) const {
        std::vector<float> result(static_cast<size_t>(square.count * square.count));
        for (int64_t row = 0; row < square.count; ++row) {
            float* own = result.data() + row * square.count;
            for (int64_t column = row; column < square.count; ++column) {
                double rest = row == column ? 1 : 0;
                for (int64_t between = row; between < column; ++between) {
                    rest -= double{own[between]} * at(square.first + between, square.first + column);
                }
                own[column] = static_cast<float>(rest / at(square.first + column, square.first + column));
            }
        }
        return result;
    }

    /// Adds to `out` the part of a row that lies over `square`, times that square's inverse.
    void divide(int64_t row, Range square, const std::vector<float>& inverted, float* out) const {
        for (int64_t column = 0; column < square.count; ++column) {
            cpu::addScaled(at(row, square.first + column), inverted.data() + column * square.count, square.count, out);
        }
    }

private:
    const float* lower_;
    int64_t size_;
};

void fillStage(const UpperFactor& upper, int64_t unit, FeedbackStage& stage) {
    const Range whole{stage.first, stage.size};
    const std::vector<float> inverse = upper.inverse(whole);
    stage.fromEarlier.resize(static_cast<size_t>(stage.first * stage.width()));
    for (int64_t row = 0; row < stage.first; ++row) {
        upper.divide(row, whole, inverse, stage.fromEarlier.data() + row * stage.width());
    }
    stage.fromWithin.resize(static_cast<size_t>(stage.size * stage.size));
    for (int64_t first = 0; first < stage.size; first += unit) {
        const Range own{stage.first + first, unit};
        const std::vector<float> ownInverse = upper.inverse(own);
        for (int64_t giver = 0; giver < first; ++giver) {
            std::array<float, Codebook::unit> shares{};
            upper.divide(stage.first + giver, own, ownInverse, shares.data());
            for (int64_t place = 0; place < unit; ++place) {
                stage.fromWithin[static_cast<size_t>((first + place) * stage.size + giver)] =
                    shares[static_cast<size_t>(place)];
            }
        }
        for (int64_t column = own.first; column < own.end(); ++column) {
            float cost = 0;
            for (int64_t other = column; other < own.end(); ++other) {
                cost += upper.at(column, other) * upper.at(column, other);
            }
            stage.roots.push_back(std::sqrt(cost));
        }
    }
    for (int64_t column = whole.first; column < whole.end(); ++column) {
        for (int64_t row = whole.first; row < whole.end(); ++row) {
            stage.factor.push_back(upper.at(row, column));
        }
    }
}

} // namespace

FeedbackPlan planFeedback(Job& job, std::vector<double> energies, const RoundingScheme& scheme,
                          const Cholesky& cholesky) {
    const int64_t columns = std::ssize(energies);
    // NaN cannot be sorted. The factorization refuses it.
    std::ranges::transform(energies, energies.begin(), [](double energy) { return std::fmax(energy, 0.0); });
    const bool isFixed = scheme.hasFixedSteps;
    FeedbackPlan plan{roundingOrder(energies, isFixed ? 1 : scheme.group, scheme.unit()), {}};

    // Scaled to a mean energy of 1, so that the sums of a search stay within the range of a float.
    const double scale = static_cast<double>(columns) / std::accumulate(energies.begin(), energies.end(), 0.0);
    const UpperFactor upper(cholesky({plan.order.rbegin(), plan.order.rend()}, scale), columns);

    const int64_t size = isFixed ? fixedStageColumns : scheme.group;
    for (int64_t first = 0; first < columns; first += size) {
        plan.stages.push_back({first, std::min(size, columns - first), {}, {}, {}, {}});
    }
    job.forEach(std::ssize(plan.stages),
                [&](int64_t index) { fillStage(upper, scheme.unit(), plan.stages[static_cast<size_t>(index)]); });
    return plan;
}

} // namespace ws
