#include "inference/array.h"

#include "base/text.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace ws {
namespace {

std::atomic<const WsArrayApi*> loadedArrayApi = nullptr;

const WsArrayApi& arrayApi() {
    return *loadedArrayApi.load(std::memory_order_relaxed);
}

template <size_t Results>
std::array<WsArray*, Results> callOperator(const char* name, const Operand& first,
                                           std::initializer_list<Operand> rest) {
    std::vector<WsOperand> operands(rest.size() + 1, first.value());
    std::ranges::transform(rest, operands.begin() + 1, &Operand::value);
    std::array<WsArray*, Results> results{};
    checkArrayCall(arrayApi().call(name, operands.data(), std::ssize(operands), results.data(), Results));
    return results;
}

template <typename Value>
Array copiedFrom(std::span<const Value> values, ArrayType type) {
    Array array = Array::uninitialised({std::ssize(values)}, type);
    std::ranges::copy(values, array.data<Value>());
    return array;
}

} // namespace

Array::Array(WsArray* handle) : handle_(handle, arrayApi().release) {}

Array Array::uninitialised(const Shape& shape, ArrayType type) {
    WsArray* handle = nullptr;
    checkArrayCall(arrayApi().makeArray(static_cast<int32_t>(type), std::ssize(shape), shape.data(), &handle));
    return Array(handle);
}

Array Array::of(std::span<const float> values) {
    return copiedFrom(values, ArrayType::Float32);
}

Array Array::of(std::span<const int64_t> values) {
    return copiedFrom(values, ArrayType::Int64);
}

WsArrayFacts Array::facts() const {
    WsArrayFacts found{};
    arrayApi().describe(handle(), &found);
    return found;
}

Shape Array::shape() const {
    const WsArrayFacts found = facts();
    return {found.shape, found.shape + found.rank};
}

int64_t Array::size(int64_t dimension) const {
    const WsArrayFacts found = facts();
    return found.shape[dimension < 0 ? found.rank + dimension : dimension];
}

template <typename Value>
std::vector<Value> Array::onHost(ArrayType type) const {
    const Array plain = onDevice(wsCpu).to(type).call("contiguous");
    return {plain.data<Value>(), plain.data<Value>() + plain.elements()};
}

std::vector<float> Array::floats() const {
    return onHost<float>(ArrayType::Float32);
}

std::vector<double> Array::doubles() const {
    return onHost<double>(ArrayType::Float64);
}

std::vector<int64_t> Array::integers() const {
    return onHost<int64_t>(ArrayType::Int64);
}

Array Array::call(const char* name, std::initializer_list<Operand> operands) const {
    return Array(callOperator<1>(name, *this, operands)[0]);
}

std::pair<Array, Array> Array::callForPair(const char* name, std::initializer_list<Operand> operands) const {
    const auto [first, second] = callOperator<2>(name, *this, operands);
    return {Array(first), Array(second)};
}

Array Array::to(ArrayType type) const {
    return type == this->type() ? *this : call("to.dtype", {type});
}

Array Array::onDevice(int32_t device) const {
    const WsArrayFacts own = facts();
    return own.device == device
               ? *this
               : call("to.device", {WsOperand{WsOnDevice, device, 0, nullptr}, own.type, own.device == wsCpu});
}

Array Array::zeros(const Shape& shape) const {
    return call("new_zeros", {shape});
}

Array Array::reshape(const Shape& shape) const {
    return call("reshape", {shape});
}

Array Array::narrow(int64_t dimension, int64_t first, int64_t count) const {
    return call("narrow", {dimension, first, count});
}

Array Array::select(int64_t dimension, int64_t index) const {
    return call("select.int", {dimension, index});
}

Array Array::take(int64_t dimension, const Array& indices) const {
    return call("index_select", {dimension, indices.beside(*this)});
}

Array Array::unsqueeze(int64_t dimension) const {
    return call("unsqueeze", {dimension});
}

Array Array::transpose(int64_t first, int64_t second) const {
    return call("transpose.int", {first, second});
}

Array Array::sum(int64_t dimension, bool keepsDimension) const {
    return call("sum.dim_IntList", {Shape{dimension}, keepsDimension});
}

Array Array::matmul(const Array& other) const {
    return call("matmul", {other});
}

Array Array::operator+(const Array& other) const {
    return call("add.Tensor", {other});
}

Array Array::operator-(const Array& other) const {
    return call("sub.Tensor", {other});
}

Array Array::operator*(const Array& other) const {
    return call("mul.Tensor", {other});
}

Array Array::operator/(const Array& other) const {
    return call("div.Tensor", {other});
}

Array Array::operator+(double number) const {
    return call("add.Scalar", {number});
}

Array Array::operator*(double number) const {
    return number == 1 ? *this : call("mul.Scalar", {number});
}

Array concatenate(const std::vector<Array>& arrays, int64_t dimension) {
    if (arrays.size() == 1) {
        return arrays.front();
    }
    std::vector<const WsArray*> handles(arrays.size());
    std::ranges::transform(arrays, handles.begin(), &Array::handle);
    return Array(callOperator<1>(
        "cat", WsOperand{WsArrays, std::ssize(handles), 0, static_cast<const void*>(handles.data())}, {dimension})[0]);
}

void useArrayApi(const WsArrayApi& api) {
    loadedArrayApi = &api;
}

void checkArrayCall(const char* failure) {
    if (failure != nullptr) {
        const std::string_view message = failure;
        if (contains(message, "out of memory") || contains(message, "ALLOC_FAILED")) {
            fail<GpuOutOfMemory>("The GPU's memory ran out; end other programs that hold it, or choose the CPU.");
        }
        fail("LibTorch could not run the model ({}); try a shorter context, or another device.",
             message.substr(0, message.find('\n')));
    }
}

} // namespace ws
