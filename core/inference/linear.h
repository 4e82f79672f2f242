#pragma once

// The products that take most of a model's time, each by the fastest means that its device and precision have.

#include "inference/array.h"
#include "inference/settings.h"
#include "tensor/tensor.h"

namespace ws {

inline ArrayType arrayTypeOf(RunPrecision precision) {
    return precision == RunPrecision::BFloat16 ? ArrayType::BFloat16 : ArrayType::Float32;
}

/// input × matrixᵀ + bias, with the matrix packed once for many inputs. Any thread may use it.
class Linear {
public:
    /// `bias` is float32, or empty.
    Linear(const Job& job, RunPrecision precision, const Array& matrix, Array bias);
    /// On the CPU, and not in bfloat16. `read` gives rows of the matrix, which are packed while they are in the cache.
    Linear(const Job& job, RunPrecision precision, int64_t outputs, int64_t inputs,
           const std::function<void(Range, float*)>& read, Array bias);

    int64_t bytes() const;
    /// `result` is float32, or bfloat16 in that precision.
    Array operator()(const Array& input, ArrayType result = ArrayType::Float32) const;
    /// For an input that is a matrix. `out` is float32.
    void into(const Array& input, const Array& out) const;

private:
    enum class Layout : uint8_t { Plain, Panels, OneDnn };

    Array multiplied(const Array& rows, ArrayType result) const;

    const Job* job_;
    RunPrecision precision_;
    int64_t outputs_;
    Layout layout_ = Layout::Plain;
    Array matrix_;
    Array bias_;
};

/// Adds leftᵀ right. The factors are rounded to the precision, and the sums are not.
void addProducts(const Job& job, RunPrecision precision, const Array& sum, const Array& left, const Array& right);

/// The same for rowsᵀ rows, in half the time: above the diagonal the sum means nothing.
void addLowerProducts(const Job& job, RunPrecision precision, const Array& sum, const Array& rows);

} // namespace ws
