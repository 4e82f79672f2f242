#include "edit/repair.h"

#include "inference/calibration/input_squares.h"
#include "tensor/assembled.h"
#include "tensor/layout.h"

#include <cmath>

namespace ws {
namespace {

ArrayType arrayTypeOf(DType dtype) {
    return dtype == DType::F16    ? ArrayType::Float16
           : dtype == DType::BF16 ? ArrayType::BFloat16
           : dtype == DType::F64  ? ArrayType::Float64
                                  : ArrayType::Float32;
}

/// In the weight's own type and layout, so that later layers make up for the rounding too.
Refitting::Fitted asStored(const Module& module, const Array& matrix) {
    const DType dtype = module.weight->dtype();
    const Array rounded = matrix.to(arrayTypeOf(dtype));
    const Array stored = (module.isTransposed ? rounded.transpose() : rounded).call("contiguous").onDevice(wsCpu);
    return {{stored.data<char>(), static_cast<size_t>(stored.elements() * bytesOf(dtype))},
            rounded.to(ArrayType::Float32)};
}

Array fromStored(Job& /*job*/, const Module& module, const std::string& bytes) {
    const Shape shape =
        module.isTransposed ? Shape{module.inputs(), module.outputs()} : Shape{module.outputs(), module.inputs()};
    const Array stored = Array::uninitialised(shape, arrayTypeOf(module.weight->dtype()));
    std::ranges::copy(bytes, stored.data<char>());
    return (module.isTransposed ? stored.transpose() : stored).to(ArrayType::Float32);
}

/// 0 for the `count` lowest scores that the sparsity lets go, and 1 for the others.
Array maskOfLowest(const Array& scores, int64_t count, Sparsity sparsity) {
    const auto lowest = [](const Array& values, int64_t most) {
        return values.callForPair("topk", {most, -1, false, false});
    };
    const Array all = scores.reshape({-1});
    Array going;
    if (sparsity.group > 0) {
        const int64_t groups = all.size(0) / sparsity.group;
        const auto [candidates, places] = lowest(all.reshape({groups, -1}), sparsity.pruned / groups);
        const Array chosen = lowest(candidates.reshape({-1}), count).second;
        going = (chosen.call("div.Scalar_mode", {candidates.size(1), "floor"}).call("mul_.Scalar", {sparsity.group}) +
                 places.call("take", {chosen}));
    } else {
        going = lowest(all, count).second;
    }
    return all.call("ones_like").call("index_fill_.int_Scalar", {0, going, 0}).reshape(scores.shape());
}

/// `allowed` is 1 for the entries that may stay, and 0 for the others.
Array solveSparse(Job& job, const Array& products, const Array& target, const Array& allowed, Sparsity sparsity) {
    constexpr int choosingSteps = 18;
    constexpr int steps = 28;
    // With inputs of equal energy, an entry's size is the root of the error that it would cause.
    const Array scales = products.call("diagonal").call("sqrt");
    const Array unit = products / scales / scales.unsqueeze(1);
    Array free = target * scales;
    const Array wanted = free.matmul(unit);
    unit.call("diagonal").call("add_.Scalar", {1});
    const Array inverse = unit.call("linalg_cholesky").call("cholesky_inverse");
    Array debt = free.zeros(free.shape());
    Array mask = allowed;
    for (int step = 1;; ++step, job.throwIfCancelled()) {
        const Array offered = free + debt;
        if (step <= choosingSteps && sparsity.pruned > 0) {
            const int64_t count =
                std::llround(static_cast<double>(sparsity.pruned) * std::pow(1.0 * step / choosingSteps, 3));
            mask = maskOfLowest(offered.call("abs") * allowed + (allowed + -1), count, sparsity) * allowed;
        }
        const Array sparse = offered * mask;
        if (step == steps) {
            return sparse / scales + 0.0; // Adding zero clears the sign of a pruned entry.
        }
        debt = offered - sparse;
        free = (wanted + sparse - debt).matmul(inverse);
    }
}

Array nonzerosOf(const Array& matrix) {
    return matrix.call("ne.Scalar", {0}).to(ArrayType::Float32);
}

} // namespace

void repairMatrices(Draft& draft, const CalibrationPtr& calibration, Refitting refitting, const MatrixRepair& repair,
                    bool keepsMasks) {
    refitting.solverFor = [repair](const InputProducts& inputs) -> Refitting::Solver {
        return [&repair, &inputs](Job& job, const Module& module, const Array& target) {
            return asStored(module, repair(job, module, inputs, target));
        };
    };
    refitting.decode = fromStored;
    const auto refit = std::make_shared<const Refit>(calibration, refitting);
    for (const size_t position : refit->positions()) {
        TensorPtr& values = draft.model.weights[position].values;
        values =
            makeTensor(values->dtype(), values->shape(), makeKey("repaired", refit->key(), position),
                       [refit, position, source = values, keepsMasks](Job& job) {
                           const TensorPtr bytes = concatenated(refit->storedFor(job, position), 0);
                           return Reader{viewOfBytes(bytes, 0, source->dtype(), source->shape())->prepare(job).values,
                                         keepsMasks ? source->prepare(job).mask : nullptr};
                       });
    }
}

Array nearestWithColumns(Job& job, const Module& module, const InputProducts& inputs, const Array& target,
                         const std::vector<int64_t>& columns) {
    const Array& products = inputs.products();
    const Array kept = Array::of(columns).beside(target);
    const Array own = products.take(0, kept).take(1, kept);
    const Array before = target.take(1, kept);
    // Solving for the change alone keeps the digits of what needs none.
    const Array removed = target.call("index_fill.int_Scalar", {1, kept, 0});
    const Array change = removed.matmul(products.take(1, kept))
                             .transpose()
                             .to(ArrayType::Float64)
                             .call("cholesky_solve", {own.to(ArrayType::Float64).call("linalg_cholesky")});
    Array nearest = before + change.transpose().to(ArrayType::Float32);
    const Array allowed = nonzerosOf(before);
    const bool isSparse = allowed.call("mean").floats().front() < 0.99F;
    nearest = isSparse ? solveSparse(job, own, nearest, allowed, {}) : nearest * allowed;
    const Array whole = target.zeros(target.shape()).call("index_copy_", {1, kept, nearest});
    return module.isConvolution() && !isSparse ? inputs.withOriginalSpread(whole, kept) : whole;
}

Array nearestSparse(Job& job, const Array& products, const Array& target, Sparsity sparsity) {
    return solveSparse(job, products, target, nonzerosOf(target), sparsity);
}

} // namespace ws
