#include "inference/engine/common_module.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>

#include <map>
#include <span>

namespace ws {
namespace {

at::Device deviceOf(int64_t device) {
    return device == wsCpu ? at::Device(at::kCPU) : at::Device(at::kCUDA, static_cast<c10::DeviceIndex>(device));
}

const char* useThreadsHere(int32_t threads) {
    return runGuarded(threads, poolHostMemory);
}

const char* tryDevice(int32_t device) {
    return runGuarded([&] {
        // Or else convolutions in float32 would keep only 10 bits.
        at::globalContext().setAllowTF32CuDNN(false);
        const at::Tensor ones = at::empty({2, 2}, at::TensorOptions(deviceOf(device))).fill_(1);
        TORCH_CHECK(ones.mm(ones).sum().item<float>() == 8, "a product of matrices came out wrong");
    });
}

const char* peakDeviceBytes(int32_t device, int64_t* out) {
    return runGuarded([&] { *out = at::accelerator::getDeviceStats(deviceOf(device).index()).reserved_bytes[0].peak; });
}

const char* returnMemory(int32_t device) {
    return runGuarded([&] {
        emptyHostPool();
        if (device != wsCpu) {
            at::accelerator::emptyCache();
        }
    });
}

const char* makeArray(int32_t type, int64_t rank, const int64_t* shape, WsArray** out) {
    return runGuarded(
        [&] { *out = new WsArray{at::empty({shape, static_cast<size_t>(rank)}, static_cast<at::ScalarType>(type))}; });
}

void describe(const WsArray* array, WsArrayFacts* out) {
    const at::Tensor& values = array->values;
    const bool isPlain = !values.is_mkldnn();
    *out = {values.dim(),
            values.sizes().data(),
            isPlain ? values.strides().data() : nullptr,
            static_cast<int32_t>(values.scalar_type()),
            values.is_cuda() ? values.device().index() : wsCpu,
            isPlain ? values.data_ptr() : nullptr};
}

void release(WsArray* array) {
    delete array;
}

const c10::OperatorHandle& operatorNamed(std::string_view name) {
    thread_local std::map<std::string, c10::OperatorHandle, std::less<>> handles;
    auto found = handles.find(name);
    if (found == handles.end()) {
        const size_t dot = std::min(name.find('.'), name.size());
        const std::string base =
            (name.find("::") == std::string_view::npos ? "aten::" : "") + std::string(name.substr(0, dot));
        const std::string overload(name.substr(std::min(dot + 1, name.size())));
        found =
            handles.emplace(name, c10::Dispatcher::singleton().findSchemaOrThrow(base.c_str(), overload.c_str())).first;
    }
    return found->second;
}

c10::IValue valueOf(const WsOperand& operand) {
    const auto count = static_cast<size_t>(operand.integer);
    switch (operand.kind) {
    case WsOneArray:
        return static_cast<const WsArray*>(operand.items)->values;
    case WsArrays: {
        c10::List<at::Tensor> list;
        for (const WsArray* array : std::span(static_cast<const WsArray* const*>(operand.items), count)) {
            list.push_back(array->values);
        }
        return list;
    }
    case WsInteger:
        return operand.integer;
    case WsIntegers:
        return c10::List<int64_t>(at::IntArrayRef(static_cast<const int64_t*>(operand.items), count));
    case WsReal:
        return operand.real;
    case WsFlag:
        return operand.integer != 0;
    case WsText:
        return static_cast<const char*>(operand.items);
    case WsOnDevice:
        return deviceOf(operand.integer);
    default:
        return {};
    }
}

const char* call(const char* name, const WsOperand* operands, int64_t count, WsArray** results, int64_t room) {
    return runGuarded([&] {
        const c10::OperatorHandle& handle = operatorNamed(name);
        const std::vector<c10::Argument>& arguments = handle.schema().arguments();
        TORCH_CHECK(count <= std::ssize(arguments), name, " has too many operands");
        std::vector<c10::IValue> stack(arguments.size());
        for (size_t index = 0; index < arguments.size(); ++index) {
            stack[index] = std::cmp_less(index, count) ? valueOf(operands[index])
                                                       : arguments[index].default_value().value_or(c10::IValue());
            if (stack[index].isNone() && arguments[index].type()->kind() == c10::TypeKind::ListType) {
                stack[index] = c10::impl::GenericList(arguments[index].type()->containedType(0));
            }
        }
        handle.callBoxed(stack);
        TORCH_CHECK(std::ssize(stack) == room, name, " gives ", stack.size(), " results");
        std::ranges::transform(stack, results,
                               [](c10::IValue& result) { return new WsArray{std::move(result).toTensor()}; });
    });
}

} // namespace

WsArrayApi arrayApi() {
    return {useThreadsHere, tryDevice, peakDeviceBytes, returnMemory, makeArray, describe, release, call, attend};
}

} // namespace ws
