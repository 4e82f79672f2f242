// How a matrix is packed for products. A panel is a few vectors wide, and its rows come in runs that fit the cache. In
// float32 a word is a value. In int16 a run starts with a row of scales, and each further word holds two rows'
// integers. Highway compiles this once for each target, hence the guard.

#if defined(WS_CPU_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WS_CPU_PANELS_INL_H
#undef WS_CPU_PANELS_INL_H
#else
#define WS_CPU_PANELS_INL_H
#endif

#include "base/scratch.h"
#include "compute/cpu/load-inl.h"
#include "compute/cpu/matrix_product.h"

#include <algorithm>
#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {

constexpr int64_t vectorLength = hn::MaxLanes(Floats());
constexpr int64_t panelVectors = vectorLength == 16 ? 4 : 2;
constexpr int64_t panelColumns = panelVectors * vectorLength;

/// The length that a run is scaled to, which leaves room for rounding.
constexpr float roundedLength = 32'700;
/// Below this the squares lose digits, so such a run counts as zeros.
constexpr float leastSquares = 1e-30F;

struct Run {
    int64_t firstRow = 0;
    int64_t rows = 0; ///< None after the last run
    int64_t firstWord = 0;
    int64_t words = 0;
};

inline Run runAfter(const Run& last, const Panels& panels) {
    constexpr int64_t mostRows = 640;
    const int64_t usual = ceilDiv(panels.rows, 32 * ceilDiv(panels.rows, mostRows)) * 32;
    const int64_t first = last.firstRow + last.rows;
    const int64_t rows = std::min(usual, panels.rows - first);
    return {first, rows, last.firstWord + last.words,
            panels.arithmetic == Arithmetic::Int16 ? 1 + ceilDiv(rows, 2) : rows};
}

inline int64_t panelWordsOf(const Panels& panels) {
    Run run = runAfter({}, panels);
    while (run.rows > 0) {
        run = runAfter(run, panels);
    }
    return run.firstWord * panelColumns;
}

HWY_INLINE FloatVector pairOfIntegers(FloatVector low, FloatVector high) {
    return hn::BitCast(Floats(), hn::Or(hn::And(hn::NearestInt(low), hn::Set(Integers(), 0xFFFF)),
                                        hn::ShiftLeft<16>(hn::NearestInt(high))));
}

/// What rounds values with these sums of squares. NaN and infinity pass into the scale that undoes it.
HWY_INLINE FloatVector roundingFactors(FloatVector squares, FloatVector& scales) {
    scales = hn::Mul(hn::Sqrt(squares), hn::Set(Floats(), 1 / roundedLength));
    return hn::IfThenElseZero(hn::Gt(squares, hn::Set(Floats(), leastSquares)), hn::Div(hn::Set(Floats(), 1), scales));
}

/// One run of a left matrix's row, as its scale and then its words. Returns `words`.
inline const float* roundRow(const float* values, int64_t count, float* words) {
    constexpr int64_t stride = 2 * vectorLength;
    const int64_t whole = count / stride * stride;
    HWY_ALIGN float rest[stride]{};
    std::copy(values + whole, values + count, rest);
    FloatVector even = hn::Load(Floats(), rest);
    FloatVector odd = hn::Load(Floats(), rest + vectorLength);
    FloatVector squares[]{hn::Mul(even, even), hn::Mul(odd, odd)};
    for (int64_t first = 0; first < whole; first += stride) {
        even = hn::LoadU(Floats(), values + first);
        odd = hn::LoadU(Floats(), values + first + vectorLength);
        squares[0] = hn::MulAdd(even, even, squares[0]);
        squares[1] = hn::MulAdd(odd, odd, squares[1]);
    }
    FloatVector scales;
    const FloatVector factor = roundingFactors(hn::SumOfLanes(Floats(), hn::Add(squares[0], squares[1])), scales);
    words[0] = hn::GetLane(scales);
    const hn::Rebind<int16_t, Floats> shorts;
    const auto round = [&](const float* from, int16_t* to) HWY_ATTR {
        hn::StoreU(hn::DemoteTo(shorts, hn::NearestInt(hn::Mul(hn::LoadU(Floats(), from), factor))), shorts, to);
    };
    auto* integers = reinterpret_cast<int16_t*>(words + 1);
    for (int64_t first = 0; first < whole; first += vectorLength) {
        round(values + first, integers + first);
    }
    if (whole < count) {
        int16_t last[stride];
        round(rest, last);
        round(rest + vectorLength, last + vectorLength);
        std::copy_n(last, count + count % 2 - whole, integers + whole);
    }
    return words;
}

/// One run of a panel, from its values.
inline void roundColumns(const float* values, int64_t rows, float* words) {
    FloatVector factors[panelVectors];
    std::ranges::fill(factors, hn::Zero(Floats()));
    const auto at = [&](int64_t row, int64_t part) HWY_ATTR {
        return row < rows ? hn::Load(Floats(), values + row * panelColumns + part * vectorLength) : hn::Zero(Floats());
    };
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t part = 0; part < panelVectors; ++part) {
            factors[part] = hn::MulAdd(at(row, part), at(row, part), factors[part]);
        }
    }
    for (int64_t part = 0; part < panelVectors; ++part, words += vectorLength) {
        FloatVector scales;
        factors[part] = roundingFactors(factors[part], scales);
        hn::Store(scales, Floats(), words);
    }
    for (int64_t row = 0; row < rows; row += 2) {
        for (int64_t part = 0; part < panelVectors; ++part, words += vectorLength) {
            hn::Store(pairOfIntegers(hn::Mul(at(row, part), factors[part]), hn::Mul(at(row + 1, part), factors[part])),
                      Floats(), words);
        }
    }
}

/// Four rows of a panel, from columns that lie `stride` apart.
HWY_INLINE void transposeFourRows(const float* columns, int64_t stride, float* rows) {
#if HWY_TARGET == HWY_SCALAR
    for (int64_t index = 0; index < 4 * panelColumns; ++index) {
        rows[index] = columns[index % panelColumns * stride + index / panelColumns];
    }
#else
    const hn::FixedTag<float, 4> four;
    for (int64_t column = 0; column < panelColumns; column += 4, columns += 4 * stride) {
        const auto at = [&](int64_t offset) HWY_ATTR { return hn::LoadU(four, columns + offset * stride); };
        const auto evenLow = hn::InterleaveLower(four, at(0), at(2));
        const auto oddLow = hn::InterleaveLower(four, at(1), at(3));
        const auto evenHigh = hn::InterleaveUpper(four, at(0), at(2));
        const auto oddHigh = hn::InterleaveUpper(four, at(1), at(3));
        hn::Store(hn::InterleaveLower(four, evenLow, oddLow), four, rows + column);
        hn::Store(hn::InterleaveUpper(four, evenLow, oddLow), four, rows + panelColumns + column);
        hn::Store(hn::InterleaveLower(four, evenHigh, oddHigh), four, rows + 2 * panelColumns + column);
        hn::Store(hn::InterleaveUpper(four, evenHigh, oddHigh), four, rows + 3 * panelColumns + column);
    }
#endif
}

/// The columns that the matrix lacks become zeros.
inline void copyToPanel(const StridedMatrix<const float>& matrix, float* panel) {
    int64_t row = 0;
    if (matrix.columns == panelColumns && matrix.columnStride == 1) {
        for (; row < matrix.rows; ++row) {
            const float* values = matrix.values + row * matrix.rowStride;
            for (int64_t column = 0; column < panelColumns; column += vectorLength) {
                // The processor does not foresee such long strides.
                __builtin_prefetch(values + std::min<int64_t>(16, matrix.rows - row - 1) * matrix.rowStride + column);
                hn::Store(hn::LoadU(Floats(), values + column), Floats(), panel + row * panelColumns + column);
            }
        }
    } else if (matrix.columns == panelColumns && matrix.rowStride == 1) {
        for (; row + 4 <= matrix.rows; row += 4) {
            transposeFourRows(matrix.values + row, matrix.columnStride, panel + row * panelColumns);
        }
    }
    for (; row < matrix.rows; ++row) {
        for (int64_t column = 0; column < panelColumns; ++column) {
            panel[row * panelColumns + column] =
                column < matrix.columns ? matrix.values[row * matrix.rowStride + column * matrix.columnStride] : 0;
        }
    }
}

inline void packPanel(const StridedMatrix<const float>& matrix, const Panels& panel) {
    if (panel.arithmetic == Arithmetic::Float32) {
        copyToPanel(matrix, panel.words);
        return;
    }
    for (Run run = runAfter({}, panel); run.rows > 0; run = runAfter(run, panel)) {
        const Scratch values(run.rows * panelColumns * int64_t{sizeof(float)});
        copyToPanel({matrix.values + run.firstRow * matrix.rowStride, run.rows, matrix.columns, matrix.rowStride,
                     matrix.columnStride},
                    values.data<float>());
        roundColumns(values.data<float>(), run.rows, panel.words + run.firstWord * panelColumns);
    }
}

} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
