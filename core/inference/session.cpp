#include "inference/session.h"

#include "base/system.h"
#include "compute/cpu/kernels.h"
#include "hardware/cpu.h"
#include "hardware/gpu_memory.h"

#include <fmt/ranges.h>

namespace ws {
namespace {

constexpr int64_t floatBytes = sizeof(float);

std::string_view nameOf(WsAttention backend) {
    return attentionNames.at(static_cast<size_t>(backend) + 1);
}

} // namespace

Attention parseAttention(std::string_view name) {
    const auto* found = std::ranges::find(attentionNames, name);
    if (found == attentionNames.end()) {
        fail<UsageError>("'{}' is not a back end for attention; use one of {}.", name, fmt::join(attentionNames, ", "));
    }
    return static_cast<Attention>(found - attentionNames.begin());
}

Session::Session(Job& job, const RunSettings& settings, WithoutGpu withoutGpu) : job_(job), engine_(moduleFolder()) {
    useArrayApi(engine_.arrays());
    checkArrayCall(engine_.arrays().useThreads(job.threads()));
    if (settings.device.kind != DeviceRequest::Kind::Cpu) {
        chooseDevice(settings.device, withoutGpu);
    }
    chooseAttention(settings.attention);
    loading_ = Clock::now() - start_;
}

Session::~Session() {
    held_.clear();
    kept_.clear();
    engine_.arrays().returnMemory(device_);
}

void Session::chooseDevice(const DeviceRequest& request, WithoutGpu withoutGpu) {
    const NvidiaDriver driver = detectNvidiaDriver();
    std::optional<Problem> problem = driver.problem;
    for (const Gpu& gpu : driver.gpus) {
        if (request.kind == DeviceRequest::Kind::Cuda && gpu.index != request.index) {
            continue;
        }
        problem = engine_.startGpu(gpu.index);
        if (!problem) {
            device_ = gpu.index;
            deviceBytes_ = freeMemoryOf(gpu, Context::MayCreate).value_or(0);
            return;
        }
    }
    if (request.kind == DeviceRequest::Kind::Cuda && withoutGpu == WithoutGpu::Fail) {
        const Problem why =
            problem.value_or(Problem{fmt::format("there is no GPU {}", request.index), "choose the CPU as the device"});
        fail("CUDA cannot be used, because {}; {}.", why.message, why.fix);
    }
    if (problem) {
        warn(
            fmt::format("The GPU is unavailable and the CPU is used, because {}; {}.", problem->message, problem->fix));
    }
}

void Session::chooseAttention(Attention wanted) {
    // Of the fused kernels for a GPU, only the efficient one computes in float32.
    attention_ = wanted != Attention::Auto ? static_cast<WsAttention>(static_cast<int>(wanted) - 1)
                 : isOnGpu()               ? WsEfficient
                                           : WsFlash;
    if (!isOnGpu() && (attention_ == WsEfficient || attention_ == WsCudnn)) {
        warn(fmt::format("{} needs a GPU, so math is used.", nameOf(attention_)));
        attention_ = WsMath;
    } else if (isOnGpu() && (attention_ == WsFlash || attention_ == WsCudnn)) {
        warn(fmt::format("On a GPU {} computes in float16, so the last digits differ from float32's.",
                         nameOf(attention_)));
    }
}

void Session::keepWeights() {
    // The rest is for one layer that does not fit, the keys and values, and other programs.
    roomToKeep_ = (isOnGpu() ? deviceBytes_ : detectCpu().availableMemoryBytes) / 5 * 3;
}

void Session::dropKeptWeights() {
    roomToKeep_ = 0;
    kept_.clear();
    checkArrayCall(engine_.arrays().returnMemory(device_));
}

void Session::substitute(std::map<Key, TensorPtr> substitutes) {
    substitutes_ = std::move(substitutes);
}

const TensorPtr& Session::sourceOf(const TensorPtr& tensor) const {
    const auto found = substitutes_.find(tensor->key());
    return found != substitutes_.end() ? found->second : tensor;
}

const Reader& Session::readerOf(const TensorPtr& tensor) {
    if (const auto found = readers_.find(tensor->key()); found != readers_.end()) {
        return found->second;
    }
    const Clock::time_point start = Clock::now();
    const Reader& reader = readers_[tensor->key()] = tensor->prepare(job_);
    loading_ += Clock::now() - start;
    return reader;
}

void Session::prepare(const Module& module) {
    job_.throwIfCancelled();
    for (const TensorPtr& tensor : {module.weight, module.bias}) {
        if (tensor) {
            readerOf(tensor);
        }
    }
}

Array Session::load(const TensorPtr& wanted, std::optional<Range> rows) {
    const TensorPtr& tensor = sourceOf(wanted);
    Shape shape = tensor->shape();
    const Range taken = rows.value_or(Range{0, shape.front()});
    const Key key = makeKey("rows", tensor->key(), shape, taken.first, taken.count);
    for (const std::map<Key, Array>* loaded : {&kept_, &held_}) {
        if (const auto found = loaded->find(key); found != loaded->end()) {
            return found->second;
        }
    }
    const Reader& reader = readerOf(tensor);
    const Clock::time_point start = Clock::now();
    const int64_t first = tensor->elements() / shape.front() * taken.first;
    shape.front() = taken.count;
    const int64_t count = elementCount(shape);
    Array values = Array::uninitialised(shape);
    job_.forEach(chunkCount(count), [&, out = values.data<float>()](int64_t chunk) {
        const Range part = chunkRange(count, chunk);
        cpu::readFloats(reader, tensor->dtype(), {first + part.first, part.count}, out + part.first);
    });
    values = place(values);
    const bool keeps = count * floatBytes <= roomToKeep_;
    roomToKeep_ -= keeps ? count * floatBytes : 0;
    (keeps ? kept_ : held_).emplace(key, values);
    loading_ += Clock::now() - start;
    return values;
}

Array Session::lookUp(const TensorPtr& wanted, std::span<const int64_t> rows, Range columns) {
    const TensorPtr& table = sourceOf(wanted);
    std::vector<int64_t> distinct(rows.begin(), rows.end());
    std::ranges::sort(distinct);
    distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
    const Reader& reader = readerOf(table);
    const Array found = Array::uninitialised({std::ssize(distinct), columns.count});
    job_.forEach(std::ssize(distinct), [&, out = found.data<float>()](int64_t index) {
        const int64_t first = distinct[static_cast<size_t>(index)] * table->shape().back() + columns.first;
        cpu::readFloats(reader, table->dtype(), {first, columns.count}, out + index * columns.count);
    });
    std::vector<int64_t> places(rows.size());
    std::ranges::transform(rows, places.begin(),
                           [&](int64_t row) { return std::ranges::lower_bound(distinct, row) - distinct.begin(); });
    return place(found).take(0, Array::of(places));
}

Array Session::matrixOf(const Module& module) {
    const Array stored = module.slice ? load(module.weight, Range{*module.slice, 1}).select(0, 0) : load(module.weight);
    if (module.isConvolution()) {
        return stored.reshape({module.outputs(), -1});
    }
    return module.isTransposed ? stored.transpose() : stored;
}

Array Session::biasOf(const Module& module) {
    if (!module.bias) {
        return {};
    }
    return module.slice ? load(module.bias, Range{*module.slice, 1}).select(0, 0) : load(module.bias);
}

Array Session::project(const Module& module, const Array& input) {
    job_.throwIfCancelled();
    return input.call("linear", {matrixOf(module), biasOf(module)});
}

Array Session::convolve(const Convolution& convolution, const Array& input, const Array& matrix) {
    job_.throwIfCancelled();
    const TensorPtr& own = convolution.module.weight;
    return input.call("conv2d",
                      {matrix ? matrix.reshape(own->shape()) : load(own), biasOf(convolution.module),
                       Shape(2, convolution.stride), Shape(2, convolution.padding), Shape(2, 1), convolution.groups});
}

Array Session::attend(const WsAttentionCall& call) {
    job_.throwIfCancelled();
    WsAttention used = attention_;
    WsArray* result = nullptr;
    checkArrayCall(engine_.arrays().attend(&call, &used, &result));
    if (attentionsUsed_.insert(used).second && used != attention_) {
        warn(fmt::format("{} cannot take some of this model's attention, so math is used there.", nameOf(attention_)));
    }
    return Array(result);
}

void Session::warn(const std::string& warning) {
    if (std::ranges::count(warnings_, warning) == 0) {
        warnings_.push_back(warning);
    }
}

RunReport Session::report() const {
    using Seconds = std::chrono::duration<double>;
    std::vector<std::string_view> names;
    std::ranges::transform(attentionsUsed_, std::back_inserter(names), nameOf);
    RunReport report{isOnGpu() ? fmt::format("cuda:{}", device_) : "cpu",
                     fmt::format("{}", fmt::join(names, "+")),
                     Seconds(loading_).count(),
                     tokens_ > 0 ? tokens_ / Seconds(Clock::now() - start_ - loading_).count() : 0,
                     peakProcessBytes(),
                     0,
                     warnings_};
    if (isOnGpu()) {
        checkArrayCall(engine_.arrays().peakDeviceBytes(device_, &report.peakDeviceBytes));
    }
    return report;
}

} // namespace ws
