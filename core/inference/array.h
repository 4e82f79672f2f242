#pragma once

#include "base/error.h"
#include "inference/engine/array_api.h"
#include "tensor/shape.h"

#include <memory>
#include <optional>
#include <span>

namespace ws {

class Operand;

struct GpuOutOfMemory : Error {
    using Error::Error;
};

/// Numbered as LibTorch's ScalarType.
enum class ArrayType : uint8_t {
    UInt8 = 0,
    Int64 = 4,
    Float16 = 5,
    Float32 = 6,
    Float64 = 7,
    Bool = 11,
    BFloat16 = 15
};

/// Values on the CPU or a GPU, held by LibTorch. Copies and views share them. A `Session` must have been started.
class Array {
public:
    Array() = default;
    /// Takes the handle over.
    explicit Array(WsArray* handle);

    /// These make arrays on the CPU.
    static Array uninitialised(const Shape& shape, ArrayType type = ArrayType::Float32);
    static Array of(std::span<const float> values);
    static Array of(std::span<const int64_t> values);

    explicit operator bool() const { return handle_ != nullptr; }
    const WsArray* handle() const { return handle_.get(); }
    Shape shape() const;
    /// A negative dimension counts from the last, here and below.
    int64_t size(int64_t dimension) const;
    int64_t stride(int64_t dimension) const { return facts().strides[dimension]; }
    int32_t device() const { return facts().device; }
    ArrayType type() const { return static_cast<ArrayType>(facts().type); }
    int64_t elements() const { return elementCount(shape()); }
    /// Of an array on the CPU, which may have gaps.
    template <typename Value>
    Value* data() const {
        return static_cast<Value*>(facts().data);
    }
    std::vector<float> floats() const;
    std::vector<double> doubles() const;
    std::vector<int64_t> integers() const;

    /// Any ATen operator that takes this first, by its name and overload, such as "mul.Tensor".
    Array call(const char* name, std::initializer_list<Operand> operands = {}) const;
    /// One that gives two arrays, such as "topk".
    std::pair<Array, Array> callForPair(const char* name, std::initializer_list<Operand> operands = {}) const;

    Array to(ArrayType type) const;
    /// A copy to a GPU is only queued.
    Array onDevice(int32_t device) const;
    Array beside(const Array& other) const { return onDevice(other.device()); }
    /// Of this one's type and device.
    Array zeros(const Shape& shape) const;
    Array copy() const { return call("clone"); }

    Array reshape(const Shape& shape) const;
    Array narrow(int64_t dimension, int64_t first, int64_t count) const;
    Array rows(int64_t first, int64_t count) const { return narrow(0, first, count); }
    Array select(int64_t dimension, int64_t index) const;
    Array take(int64_t dimension, const Array& indices) const;
    Array unsqueeze(int64_t dimension) const;
    Array transpose(int64_t first = -2, int64_t second = -1) const;
    Array sum(int64_t dimension, bool keepsDimension = false) const;
    Array matmul(const Array& other) const;

    Array operator+(const Array& other) const;
    Array operator-(const Array& other) const;
    Array operator*(const Array& other) const;
    Array operator/(const Array& other) const;
    Array operator+(double number) const;
    /// Multiplying by 1 gives the array itself.
    Array operator*(double number) const;

private:
    WsArrayFacts facts() const;
    template <typename Value>
    std::vector<Value> onHost(ArrayType type) const;

    std::shared_ptr<WsArray> handle_;
};

/// An argument of an operator. It refers to what it was made from. An empty array stands for None.
class Operand {
public:
    // NOLINTBEGIN(google-explicit-constructor): operands are written as plain values.
    Operand(const Array& array) : value_{array ? WsOneArray : WsNone, 0, 0, array.handle()} {}
    Operand(const Shape& sizes) : value_{WsIntegers, std::ssize(sizes), 0, sizes.data()} {}
    Operand(int64_t integer) : value_{WsInteger, integer, 0, nullptr} {}
    Operand(int integer) : Operand(int64_t{integer}) {}
    Operand(ArrayType type) : Operand(static_cast<int64_t>(type)) {}
    Operand(double real) : value_{WsReal, 0, real, nullptr} {}
    Operand(bool flag) : value_{WsFlag, flag ? 1 : 0, 0, nullptr} {}
    Operand(const char* text) : value_{WsText, 0, 0, text} {}
    Operand(std::nullopt_t /*none*/) : value_{WsNone, 0, 0, nullptr} {}
    Operand(const WsOperand& value) : value_(value) {}
    // NOLINTEND(google-explicit-constructor)

    const WsOperand& value() const { return value_; }

private:
    WsOperand value_;
};

/// A single array comes back as it is.
Array concatenate(const std::vector<Array>& arrays, int64_t dimension = 0);

/// `Session` calls this. The module is never unloaded.
void useArrayApi(const WsArrayApi& api);
/// Fails with what a function of the module returned, unless that is null.
void checkArrayCall(const char* failure);

} // namespace ws
