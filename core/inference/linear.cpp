#include "inference/linear.h"

#include "base/scratch.h"
#include "compute/cpu/matrix_product.h"

namespace ws {
namespace {

template <typename Float = const float>
cpu::StridedMatrix<Float> stridedOf(const Array& matrix) {
    return {matrix.data<Float>(), matrix.size(0), matrix.size(1), matrix.stride(0), matrix.stride(1)};
}

cpu::Arithmetic arithmeticOf(RunPrecision precision) {
    // For bfloat16 the CPU has only products that round their sums too, and XᵀX would not stay positive definite.
    const bool rounds =
        precision == RunPrecision::Int16 || (precision == RunPrecision::BFloat16 && cpu::prefersInt16());
    return rounds ? cpu::Arithmetic::Int16 : cpu::Arithmetic::Float32;
}

/// Gives the panels their memory.
Array allocate(cpu::Panels& panels) {
    Array words = Array::uninitialised({panels.wordCount()});
    panels.words = words.data<float>();
    return words;
}

struct PackedMatrix {
    PackedMatrix(const Job& job, RunPrecision precision, const Array& matrix)
        : panels{matrix.size(0), matrix.size(1), arithmeticOf(precision)}, words(allocate(panels)) {
        cpu::packMatrix(job, stridedOf(matrix), panels);
    }

    cpu::Panels panels;
    Array words;
};

/// oneDNN does only with AVX-512.
bool cpuPacksBfloat16() {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512bw");
#else
    return false;
#endif
}

} // namespace

Linear::Linear(const Job& job, RunPrecision precision, const Array& matrix, Array bias)
    : job_(&job), precision_(precision), outputs_(matrix.size(0)), matrix_(matrix.to(arrayTypeOf(precision))),
      bias_(std::move(bias)) {
    if (matrix.device() == wsCpu && precision != RunPrecision::BFloat16) {
        layout_ = Layout::Panels;
        matrix_ = PackedMatrix(job, precision, matrix_.transpose()).words;
    } else if (matrix.device() == wsCpu && cpuPacksBfloat16()) {
        constexpr int usualRows = 192;
        layout_ = Layout::OneDnn;
        matrix_ = matrix_.call("contiguous").call("mkldnn::_reorder_linear_weight", {usualRows});
    }
}

Linear::Linear(const Job& job, RunPrecision precision, int64_t outputs, int64_t inputs,
               const std::function<void(Range, float*)>& read, Array bias)
    : job_(&job), precision_(precision), outputs_(outputs), layout_(Layout::Panels), bias_(std::move(bias)) {
    cpu::Panels panels{inputs, outputs, arithmeticOf(precision)};
    matrix_ = allocate(panels);
    const int64_t width = cpu::Panels::width();
    const int64_t atOnce = std::max<int64_t>(chunkElements / 2 / inputs / width, 1) * width;
    job.forEach(ceilDiv(outputs, atOnce), [&](int64_t part) {
        const Range rows{part * atOnce, std::min(atOnce, outputs - part * atOnce)};
        const Scratch values(rows.count * inputs * int64_t{sizeof(float)});
        read(rows, values.data<float>());
        cpu::packMatrix(job, {values.data<float>(), inputs, rows.count, 1, inputs},
                        panels.someColumns(rows.first, rows.count));
    });
}

int64_t Linear::bytes() const {
    return matrix_.elements() * (matrix_.type() == ArrayType::Float32 ? 4 : 2);
}

Array Linear::multiplied(const Array& rows, ArrayType result) const {
    const Array own = rows.to(matrix_.type());
    const bool widens = result != own.type();
    // Where the sums are rounded, the bias is added before that.
    const Array bias = bias_ && !widens ? bias_.to(result) : Array();
    // A GPU can give its float32 sums as they are.
    const Array products = layout_ == Layout::OneDnn
                               ? own.call("mkldnn::_linear_pointwise", {matrix_, bias, "none", std::nullopt, ""})
                           : widens && own.device() != wsCpu ? own.call("mm.dtype", {matrix_.transpose(), result})
                                                             : own.call("linear", {matrix_, bias});
    return bias_ && widens ? products.to(result).call("add_.Tensor", {bias_}) : products.to(result);
}

void Linear::into(const Array& input, const Array& out) const {
    if (layout_ != Layout::Panels) {
        out.call("copy_", {multiplied(input, ArrayType::Float32)});
        return;
    }
    const Array rows = input.stride(1) == 1 ? input : input.call("contiguous");
    cpu::multiply(*job_, stridedOf(rows), {rows.size(1), outputs_, arithmeticOf(precision_), matrix_.data<float>()},
                  stridedOf<float>(out));
    if (bias_) {
        out.call("add_.Tensor", {bias_});
    }
}

Array Linear::operator()(const Array& input, ArrayType result) const {
    Shape shape = input.shape();
    const int64_t inputs = std::exchange(shape.back(), outputs_);
    const Array rows = input.reshape({elementCount(shape) / outputs_, inputs});
    if (layout_ != Layout::Panels) {
        return multiplied(rows, result).reshape(shape);
    }
    const Array out = Array::uninitialised({rows.size(0), outputs_});
    into(rows, out);
    return out.reshape(shape);
}

void addProducts(const Job& job, RunPrecision precision, const Array& sum, const Array& left, const Array& right) {
    if (sum.device() == wsCpu) {
        cpu::addTransposedProduct(job, PackedMatrix(job, precision, left).panels,
                                  PackedMatrix(job, precision, right).panels, stridedOf<float>(sum));
    } else if (precision == RunPrecision::Float32) {
        sum.call("addmm_", {left.transpose(), right});
    } else {
        const Array transposed = left.to(ArrayType::BFloat16).transpose();
        sum.call("add_.Tensor", {transposed.call("mm.dtype", {right.to(ArrayType::BFloat16), ArrayType::Float32})});
    }
}

void addLowerProducts(const Job& job, RunPrecision precision, const Array& sum, const Array& rows) {
    if (sum.device() == wsCpu) {
        const PackedMatrix packed(job, precision, rows);
        cpu::addTransposedProduct(job, packed.panels, packed.panels, stridedOf<float>(sum));
        return;
    }
    constexpr int64_t width = 2048;
    const Array rounded = rows.to(arrayTypeOf(precision));
    for (int64_t first = 0; first < rows.size(1); first += width) {
        const int64_t count = std::min(width, rows.size(1) - first);
        addProducts(job, precision, sum.rows(first, count).narrow(1, 0, first + count), rounded.narrow(1, first, count),
                    rounded.narrow(1, 0, first + count));
    }
}

} // namespace ws
