#include "inference/engine/common_module.h"
#include "inference/engine/lanczos_module.h"
#include "inference/engine/module_api.h"

#include <ATen/ops/_nested_view_from_buffer.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/linalg_eigvalsh.h>
#include <ATen/ops/zeros.h>
#include <torch/version.h>

#include <algorithm>
#include <cstring>
#include <string>

namespace {

constexpr int64_t blockElements = int64_t{1} << 21;

// The roots of the eigenvalues of AᵀA. That product is summed a block of rows at a time, so memory does
// not grow with the long side. In float64 each value is good to about 1e-7 of the largest.
void computeSingularValues(const WsMatrix& matrix, double* out) {

    const int64_t blockRows = std::max<int64_t>(1, blockElements / matrix.columns);
    const at::Tensor gram = at::zeros({matrix.columns, matrix.columns}, at::kDouble);
    for (int64_t row = 0; row < matrix.rows; row += blockRows) {
        const at::Tensor block = at::empty({std::min(blockRows, matrix.rows - row), matrix.columns}, at::kDouble);
        if (!matrix.readRows(matrix.context, row, block.size(0), block.data_ptr<double>())) {
            throw std::runtime_error("the matrix could not be read");
        }
        gram.addmm_(block.t(), block);
    }
    const at::Tensor values = at::linalg_eigvalsh(gram).clamp_min(0).sqrt().flip(0).contiguous();
    std::copy_n(values.data_ptr<double>(), matrix.columns, out);
}

void padOne(const WsComponent& component, void* out) {

    const at::Tensor values = at::from_blob(component.values, {component.shape, static_cast<size_t>(component.rank)},
                                            c10::getStringToDtypeMap().at(component.dtype));
    std::vector<int64_t> shape{1};
    shape.insert(shape.end(), component.paddedShape, component.paddedShape + component.rank);
    const auto row = [](at::IntArrayRef numbers) {
        const at::Tensor table = at::empty({1, std::ssize(numbers)}, at::kLong);
        std::ranges::copy(numbers, table.data_ptr<int64_t>());
        return table;
    };
    // A view, since PyTorch cannot copy every type into a nested tensor.
    const at::Tensor nested = at::_nested_view_from_buffer(values.view(-1), row(values.sizes()), row(values.strides()),
                                                           at::zeros({1}, at::kLong));
    const at::Tensor padded = nested.to_padded_tensor(component.padding, shape).contiguous();
    std::memcpy(out, padded.const_data_ptr(), padded.nbytes());
}

const char* singularValues(const WsMatrix* matrix, int32_t threads, double* out) {
    return ws::runGuarded(threads, [&] { computeSingularValues(*matrix, out); });
}

const char* estimateSpectrum(const WsMatrix* matrix, int32_t threads, WsSpectrumEstimate* out) {
    return ws::runGuarded(threads, [&] { ws::estimateByLanczos(*matrix, *out); });
}

const char* padComponent(const WsComponent* component, void* out) {
    return ws::runGuarded(1, [&] { padOne(*component, out); });
}

} // namespace

const WsEngineModule* weightscopeEngineModule() {
    static const WsEngineModule table{wsEngineVersion,
                                      TORCH_VERSION,
                                      singularValues,
                                      estimateSpectrum,
                                      padComponent,
                                      ws::arrayApi(),
                                      {ws::readCells, ws::decodePicture}};
    return &table;
}
