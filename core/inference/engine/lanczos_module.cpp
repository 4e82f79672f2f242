// Block Lanczos on AᵀA from a random start. One run gives the leading eigenvalues, and a quadrature rule for sums over
// all of them.

#include "inference/engine/lanczos_module.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace ws {
namespace {

constexpr int64_t width = wsLeadingValues;
constexpr int64_t basisSize = width * wsEstimatePasses;
/// Enough for each row of a wide matrix to be read in long pieces.
constexpr int64_t blockRows = 512;
constexpr uint64_t seed = 1;

/// The Ritz pairs, largest first, with only what the quadrature needs of their vectors. A column is a pair.
struct RitzPairs {
    at::Tensor values;
    at::Tensor starts;    ///< Their components along the random start
    at::Tensor residuals; ///< What AᵀA takes out of the basis, in the coordinates of the next block
};

/// Stands for a spectrum: eigenvalues, and how many each counts for.
struct Quadrature {
    at::Tensor nodes;
    at::Tensor weights;
};

at::Tensor timesGram(const WsMatrix& matrix, const at::Tensor& vectors) {
    at::Tensor product = at::zeros({matrix.columns, width}, at::kDouble);
    const at::Tensor buffer = at::empty({blockRows, matrix.columns}, at::kDouble);
    for (int64_t row = 0; row < matrix.rows; row += blockRows) {
        const at::Tensor block = buffer.narrow(0, 0, std::min(blockRows, matrix.rows - row));
        if (!matrix.readRows(matrix.context, row, block.size(0), block.data_ptr<double>())) {
            throw std::runtime_error("the matrix could not be read");
        }
        product.addmm_(block.t(), block.mm(vectors));
    }
    return product;
}

at::Tensor outsideOf(const at::Tensor& basis, const at::Tensor& vectors) {
    return vectors.sub(basis.mm(basis.t().mm(vectors)));
}

// Noise just above rounding supplies new directions where a low rank leaves none. The first block is all noise.
at::Tensor nextBlock(const at::Tensor& basis, const at::Tensor& product, const at::Generator& random) {
    const auto largest = product.abs().max().item<double>();
    at::Tensor block =
        product.add(at::randn(product.sizes(), random, at::kDouble), largest > 0 ? largest * 1e-14 : 1.0);
    for (int round = 0; round < 2; ++round) {
        block = std::get<0>(at::linalg_qr(outsideOf(basis, block)));
    }
    return block;
}

RitzPairs findRitzPairs(const WsMatrix& matrix) {
    const at::Generator random = at::detail::createCPUGenerator(seed);
    const at::Tensor basis = at::empty({matrix.columns, basisSize}, at::kDouble);
    const at::Tensor projected = at::zeros({basisSize, basisSize}, at::kDouble); // Only its lower half is used
    at::Tensor product = at::zeros({matrix.columns, width}, at::kDouble);
    for (int64_t first = 0; first < basisSize; first += width) {
        const at::Tensor block = nextBlock(basis.narrow(1, 0, first), product, random);
        basis.narrow(1, first, width).copy_(block);
        product = timesGram(matrix, block);
        const int64_t filled = first + width;
        projected.narrow(0, first, width).narrow(1, 0, filled).copy_(product.t().mm(basis.narrow(1, 0, filled)));
    }
    if (!projected.isfinite().all().item<bool>()) {
        throw std::runtime_error("the squares of its values overflow");
    }
    const auto [values, ascending] = at::linalg_eigh(projected, "L");
    const at::Tensor vectors = ascending.flip(1);
    const at::Tensor coupling = std::get<1>(at::linalg_qr(outsideOf(basis, product)));
    return {values.flip(0).clamp_min(0), vectors.narrow(0, 0, width),
            coupling.mm(vectors.narrow(0, basisSize - width, width))};
}

// The leading values that are known to occur once each. A cluster as wide as the block may hide any number more.
int64_t countResolved(const RitzPairs& pairs) {
    const at::Tensor residuals = pairs.residuals.square().sum(0).sqrt();
    const auto residual = residuals.accessor<double, 1>();
    const auto value = pairs.values.accessor<double, 1>();
    int64_t count = 0;
    while (count + width <= basisSize && residual[count] + 1e-13 < 0.01 * (value[count] - value[count + width - 1])) {
        ++count;
    }
    return count;
}

Quadrature ruleFor(const at::Tensor& nodes, const at::Tensor& starts, double count) {
    const at::Tensor weights = starts.square().sum(0);
    return {nodes.clamp_min(0), weights.mul(count).div(weights.sum())};
}

/// Adds the block that puts nodes at zero.
Quadrature radauRule(const RitzPairs& pairs, double count) {
    const at::Tensor corner = pairs.residuals.div(pairs.values.clamp_min(1e-15)).mm(pairs.residuals.t());
    const auto [nodes, vectors] = at::linalg_eigh(
        at::cat({at::cat({pairs.values.diag(), pairs.residuals.t()}, 1), at::cat({pairs.residuals, corner}, 1)}));
    return ruleFor(nodes, pairs.starts.mm(vectors.narrow(0, 0, pairs.values.size(0))), count);
}

// Gauss's rule overestimates the small singular values and Radau's underestimates them, so each gets half the say.
// The largest eigenvalue is 1.
double effectiveRankOf(const RitzPairs& pairs, int64_t count) {
    const int64_t resolved = countResolved(pairs);
    const RitzPairs rest{pairs.values.slice(0, resolved), pairs.starts.slice(1, resolved),
                         pairs.residuals.slice(1, resolved)};
    const double half = static_cast<double>(count - resolved) / 2;
    const Quadrature gauss = ruleFor(rest.values, rest.starts, half);
    const Quadrature radau = radauRule(rest, half);
    const at::Tensor values = at::cat({pairs.values.narrow(0, 0, resolved), gauss.nodes, radau.nodes}).sqrt();
    const at::Tensor weights = at::cat({at::ones({resolved}, at::kDouble), gauss.weights, radau.weights});
    const at::Tensor shares = values.div(values.dot(weights));
    const double rank = std::exp(-shares.xlogy(shares).dot(weights).item<double>());
    return std::clamp(rank, 1.0, static_cast<double>(count));
}

} // namespace

void estimateByLanczos(const WsMatrix& matrix, WsSpectrumEstimate& out) {
    const c10::InferenceMode noGradients;
    const RitzPairs pairs = findRitzPairs(matrix);
    const at::Tensor values = pairs.values.sqrt().contiguous();
    std::copy_n(values.data_ptr<double>(), width, out.leading);
    const auto largest = pairs.values.max().item<double>();
    out.effectiveRank =
        largest > 0
            ? effectiveRankOf({pairs.values.div(largest), pairs.starts, pairs.residuals.div(largest)}, matrix.columns)
            : 0;
}

} // namespace ws
