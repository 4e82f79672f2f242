#include "compute/cpu/matrix_product.h"

#include "base/scratch.h"
#include "base/worker_thread.h"
#include "tensor/tensor.h"

#include <algorithm>
#include <array>
#include <cmath>

// Only this target has the instruction that multiplies pairs of integers and adds them to a sum.
#define HWY_WANT_AVX3_DL
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/matrix_product.cpp"
#include <hwy/foreach_target.h>

#include "compute/cpu/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {
namespace {

/// The sums of a patch take three quarters of the registers.
constexpr int64_t patchRows = 6;

/// Some rows of the left matrix times one run of a panel.
struct Patch {
    std::array<const float*, patchRows> rows; ///< The last may be repeated
    int64_t step;                             ///< From one word of a row to the next
    int64_t rowCount;
    int64_t words;
    const float* panel;
    const float* next; ///< Fetched into the cache meanwhile, `nextStep` for each word
    int64_t nextStep;
};

HWY_INLINE FloatVector plusProducts(FloatVector sum, FloatVector left, FloatVector right) {
    return hn::MulAdd(left, right, sum);
}

HWY_INLINE IntegerVector plusProducts(IntegerVector sum, [[maybe_unused]] FloatVector left,
                                      [[maybe_unused]] FloatVector right) {
#if HWY_TARGET == HWY_AVX3_DL
    // With the intrinsic, GCC moves every sum to another register and back.
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    const hn::Repartition<int16_t, Floats> pairs;
    IntegerVector unused = sum;
    sum = hn::ReorderWidenMulAccumulate(Integers(), hn::BitCast(pairs, left), hn::BitCast(pairs, right), sum, unused);
#endif
    return sum;
}

#define WS_UNROLLED _Pragma("GCC unroll 8")

template <Arithmetic Kind>
HWY_NOINLINE void multiplyPatch(const Patch& patch, float* out, int64_t outStride, bool adds) {
    constexpr bool isScaled = Kind == Arithmetic::Int16;
    using Sums = std::conditional_t<isScaled, Integers, Floats>;
    const auto rows = patch.rows;
    const int64_t step = patch.step;
    hn::Vec<Sums> sums[patchRows][panelVectors];
    WS_UNROLLED for (int64_t row = 0; row < patchRows; ++row) {
        WS_UNROLLED for (int64_t part = 0; part < panelVectors; ++part) {
            sums[row][part] = hn::Zero(Sums());
            __builtin_prefetch(out + std::min(row, patch.rowCount - 1) * outStride + part * vectorLength, 1, 2);
        }
    }
    const float* panel = patch.panel + (isScaled ? panelColumns : 0);
    const float* next = patch.next;
    for (int64_t at = isScaled ? step : 0, end = patch.words * step; at < end; at += step) {
        FloatVector factors[panelVectors];
        WS_UNROLLED for (int64_t part = 0; part < panelVectors; ++part) {
            factors[part] = hn::Load(Floats(), panel + part * vectorLength);
        }
        __builtin_prefetch(next, 0, 2);
        WS_UNROLLED for (int64_t row = 0; row < patchRows; ++row) {
            const FloatVector value = hn::Set(Floats(), rows[static_cast<size_t>(row)][at]);
            WS_UNROLLED for (int64_t part = 0; part < panelVectors; ++part) {
                sums[row][part] = plusProducts(sums[row][part], value, factors[part]);
            }
        }
        panel += panelColumns;
        next += patch.nextStep;
    }
    WS_UNROLLED for (int64_t row = 0; row < patchRows; ++row) {
        WS_UNROLLED for (int64_t part = 0; part < panelVectors; ++part) {
            FloatVector sum = hn::BitCast(Floats(), sums[row][part]);
            if constexpr (isScaled) {
                sum = hn::Mul(hn::Mul(hn::ConvertTo(Floats(), sums[row][part]),
                                      hn::Set(Floats(), *rows[static_cast<size_t>(row)])),
                              hn::Load(Floats(), patch.panel + part * vectorLength));
            }
            if (row < patch.rowCount) {
                float* own = out + row * outStride + part * vectorLength;
                hn::StoreU(adds ? hn::Add(sum, hn::LoadU(Floats(), own)) : sum, Floats(), own);
            }
        }
    }
}

#undef WS_UNROLLED

/// Where the result has only `width` of the panel's columns, they go through a patch of full width.
void multiplyPatchOfWidth(Arithmetic kind, const Patch& patch, float* out, int64_t outStride, int64_t width,
                          bool adds) {
    const auto kernel =
        kind == Arithmetic::Int16 ? multiplyPatch<Arithmetic::Int16> : multiplyPatch<Arithmetic::Float32>;
    if (width >= panelColumns) {
        kernel(patch, out, outStride, adds);
        return;
    }
    HWY_ALIGN float whole[patchRows * panelColumns];
    kernel(patch, whole, panelColumns, false);
    for (int64_t row = 0; row < patch.rowCount; ++row) {
        for (int64_t column = 0; column < width; ++column) {
            float& sum = out[row * outStride + column];
            sum = whole[row * panelColumns + column] + (adds ? sum : 0);
        }
    }
}

/// One run of some rows, which stay in the second cache while that run of each panel passes.
void multiplyRun(const float* const* rows, int64_t step, const Panels& right, const Run& run,
                 const StridedMatrix<float>& out, bool adds) {
    const int64_t panelWords = panelWordsOf(right);
    // The patches share out the fetching of the next panel.
    const int64_t nextStep = std::min<int64_t>(ceilDiv(panelColumns, ceilDiv(out.rows, patchRows)), 16);
    const float* panel = right.words + run.firstWord * panelColumns;
    for (int64_t column = 0; column < out.columns; column += panelColumns, panel += panelWords) {
        const float* next = column + panelColumns < out.columns ? panel + panelWords : panel;
        for (int64_t row = 0; row < out.rows; row += patchRows) {
            const int64_t fetched = std::min(row / patchRows * nextStep, panelColumns - nextStep) * run.words;
            Patch patch{{}, step, std::min(patchRows, out.rows - row), run.words, panel, next + fetched, nextStep};
            for (int64_t index = 0; index < patchRows; ++index) {
                patch.rows[static_cast<size_t>(index)] = rows[row + std::min(index, patch.rowCount - 1)];
            }
            multiplyPatchOfWidth(right.arithmetic, patch, out.values + row * out.rowStride + column, out.rowStride,
                                 out.columns - column, adds);
        }
    }
}

void multiplyKernel(const StridedMatrix<const float>& left, const Panels& right, const StridedMatrix<float>& out) {
    const bool rounds = right.arithmetic == Arithmetic::Int16;
    std::vector<const float*> rows(static_cast<size_t>(left.rows));
    for (Run run = runAfter({}, right); run.firstRow < left.columns; run = runAfter(run, right)) {
        if (!rounds) {
            run.words = run.rows = std::min(run.rows, left.columns - run.firstRow);
        }
        const Scratch rounded(rounds ? left.rows * run.words * int64_t{sizeof(float)} : 0);
        for (int64_t row = 0; row < left.rows; ++row) {
            const float* values = left.values + row * left.rowStride + run.firstRow;
            rows[static_cast<size_t>(row)] =
                rounds ? roundRow(values, run.rows, rounded.data<float>() + row * run.words) : values;
        }
        multiplyRun(rows.data(), 1, right, run, out, run.firstRow > 0);
    }
}

void addTransposedKernel(const Panels& left, const Panels& right, const StridedMatrix<float>& sum) {
    std::vector<const float*> rows(static_cast<size_t>(sum.rows));
    for (Run run = runAfter({}, right); run.rows > 0; run = runAfter(run, right)) {
        for (int64_t row = 0; row < sum.rows; ++row) {
            rows[static_cast<size_t>(row)] = left.words + row / panelColumns * panelWordsOf(left) +
                                             run.firstWord * panelColumns + row % panelColumns;
        }
        multiplyRun(rows.data(), panelColumns, right, run, sum, true);
    }
}

int64_t widthKernel() {
    return panelColumns;
}

int64_t panelWordsKernel(const Panels& panels) {
    return panelWordsOf(panels);
}

/// 0 if it cannot, 1 if it can, and 2 if that is faster.
int int16RankKernel() {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // Without that instruction it takes two. AVX2 has a third port for the addition, and AVX-512 has not.
    return HWY_TARGET == HWY_AVX3 ? 1 : 2;
#else
    return 0;
#endif
}

} // namespace
} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ws::cpu {
namespace {

HWY_EXPORT(addTransposedKernel);
HWY_EXPORT(int16RankKernel);
HWY_EXPORT(multiplyKernel);
HWY_EXPORT(packPanel);
HWY_EXPORT(panelWordsKernel);
HWY_EXPORT(widthKernel);

/// Calls `work` with the first row and column of each block of `out`, and the block. Both are at the start of a panel.
template <typename Work>
void forEachBlock(const Job& job, const StridedMatrix<float>& out, int64_t depth, const Work& work) {
    if (out.rows == 0 || out.columns == 0) {
        return;
    }
    constexpr int64_t blockRows = 192;
    // Less than this takes no longer than waking a thread. A few rows take as long as reading the panels does.
    constexpr int64_t leastProducts = int64_t{1} << 23;
    const int64_t threads = isWorkerThread() ? 1 : job.threads();
    const int64_t rowBlocks = ceilDiv(out.rows, blockRows);
    const int64_t products = std::clamp<int64_t>(out.rows, 32, blockRows) * depth * out.columns;
    const int64_t wanted = std::min(ceilDiv(8 * threads, rowBlocks), products / leastProducts);
    const int64_t blockColumns =
        ceilDiv(out.columns, std::max<int64_t>(threads > 1 ? wanted : 1, 1) * Panels::width()) * Panels::width();
    const int64_t columnBlocks = ceilDiv(out.columns, blockColumns);
    job.forEach(rowBlocks * columnBlocks, [&](int64_t task) {
        // From the last rows, which have the most work in a lower triangle.
        const int64_t row = (rowBlocks - 1 - task / columnBlocks) * blockRows;
        const int64_t column = task % columnBlocks * blockColumns;
        work(row, column,
             StridedMatrix<float>{out.values + row * out.rowStride + column, std::min(blockRows, out.rows - row),
                                  std::min(blockColumns, out.columns - column), out.rowStride});
    });
}

} // namespace

bool multipliesInt16() {
    return HWY_DYNAMIC_DISPATCH(int16RankKernel)() > 0;
}

bool prefersInt16() {
    return HWY_DYNAMIC_DISPATCH(int16RankKernel)() > 1;
}

int64_t Panels::width() {
    return HWY_DYNAMIC_DISPATCH(widthKernel)();
}

int64_t Panels::wordCount() const {
    return ceilDiv(columns, width()) * HWY_DYNAMIC_DISPATCH(panelWordsKernel)(*this);
}

Panels Panels::someColumns(int64_t first, int64_t count) const {
    return {rows, count, arithmetic, words + Panels{rows, first, arithmetic}.wordCount()};
}

void packMatrix(const Job& job, const StridedMatrix<const float>& matrix, const Panels& panels) {
    const int64_t width = Panels::width();
    const int64_t atOnce = ceilDiv(chunkElements, width * matrix.rows) * width;
    job.forEach(ceilDiv(matrix.columns, atOnce), [&](int64_t task) {
        for (int64_t first = task * atOnce; first < std::min(matrix.columns, (task + 1) * atOnce); first += width) {
            const int64_t count = std::min(width, matrix.columns - first);
            HWY_DYNAMIC_DISPATCH(packPanel)
            ({matrix.values + first * matrix.columnStride, matrix.rows, count, matrix.rowStride, matrix.columnStride},
             panels.someColumns(first, count));
        }
    });
}

void multiply(const Job& job, const StridedMatrix<const float>& left, const Panels& right,
              const StridedMatrix<float>& out) {
    forEachBlock(job, out, left.columns, [&](int64_t row, int64_t column, const StridedMatrix<float>& block) {
        HWY_DYNAMIC_DISPATCH(multiplyKernel)
        ({left.values + row * left.rowStride, block.rows, left.columns, left.rowStride},
         right.someColumns(column, block.columns), block);
    });
}

void addTransposedProduct(const Job& job, const Panels& left, const Panels& right, const StridedMatrix<float>& sum) {
    forEachBlock(job, sum, right.rows, [&](int64_t row, int64_t column, StridedMatrix<float> block) {
        block.columns = left.words == right.words ? std::min(block.columns, row + block.rows - column) : block.columns;
        HWY_DYNAMIC_DISPATCH(addTransposedKernel)
        (left.someColumns(row, block.rows), right.someColumns(column, block.columns), block);
    });
}

} // namespace ws::cpu
#endif
