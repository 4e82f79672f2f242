#include "inference/session.h"

#include "base/system.h"
#include "compute/cpu/kernels.h"
#include "hardware/cpu.h"
#include "hardware/gpu_memory.h"

#include <fmt/ranges.h>

#include <cstdlib>

namespace ws {
namespace {

constexpr int64_t floatBytes = sizeof(float);

std::string_view nameOf(WsAttention backend) {
    return attentionNames.at(static_cast<size_t>(backend) + 1);
}

std::shared_ptr<float> allocate(int64_t count) {
    constexpr int64_t line = 64;
    void* memory = std::aligned_alloc(line, static_cast<size_t>(ceilDiv(checkedMul(count, floatBytes), line) * line));
    if (memory == nullptr) {
        throw std::bad_alloc();
    }
    return {static_cast<float*>(memory), std::free};
}

} // namespace

Attention parseAttention(std::string_view name) {
    const auto* found = std::ranges::find(attentionNames, name);
    if (found == attentionNames.end()) {
        fail<UsageError>("'{}' is not a back end for attention; use one of {}.", name, fmt::join(attentionNames, ", "));
    }
    return static_cast<Attention>(found - attentionNames.begin());
}

Session::Session(Job& job, const RunSettings& settings)
    : job_(job), engine_(moduleFolder()), place_{wsCpu, job.threads()} {
    if (settings.device.kind != DeviceRequest::Kind::Cpu) {
        chooseDevice(settings.device);
    }
    chooseAttention(settings.attention);
}

Session::~Session() {
    if (isOnGpu()) {
        kept_.clear();
        engine_.network().returnMemory(place_);
    }
}

void Session::chooseDevice(const DeviceRequest& request) {
    const NvidiaDriver driver = detectNvidiaDriver();
    std::optional<Problem> problem = driver.problem;
    for (const Gpu& gpu : driver.gpus) {
        if (request.kind == DeviceRequest::Kind::Cuda && gpu.index != request.index) {
            continue;
        }
        problem = engine_.startGpu(gpu.index);
        if (!problem) {
            place_.device = gpu.index;
            deviceBytes_ = freeMemoryOf(gpu, Context::MayCreate).value_or(0);
            return;
        }
    }
    if (request.kind == DeviceRequest::Kind::Cuda) {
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

const Reader& Session::readerOf(const TensorPtr& tensor) {
    const auto found = readers_.find(tensor->key());
    return found != readers_.end() ? found->second : readers_[tensor->key()] = tensor->prepare(job_);
}

void Session::prepare(const Network& network) {
    if (network.runtimeRoundsActivations) {
        warn("int8 and fp8 runtimes also round the activations to 8 bits. Only the rounding of the weights is measured "
             "here.");
    }
    for (const NetworkPart* part : network.parts()) {
        job_.throwIfCancelled();
        readerOf(part->weight);
        if (part->bias) {
            readerOf(part->bias);
        }
    }
}

void Session::read(const TensorPtr& tensor, Range range, float* out) {
    const Reader& reader = readerOf(tensor);
    job_.forEach(chunkCount(range.count), [&](int64_t chunk) {
        const Range part = chunkRange(range.count, chunk);
        cpu::readFloats(reader, tensor->dtype(), {range.first + part.first, part.count}, out + part.first);
    });
}

ArrayPtr Session::load(const TensorPtr& tensor, size_t buffer, std::optional<Range> rows) {
    const int64_t columns = tensor->shape().back();
    const Range taken = rows.value_or(Range{0, tensor->elements() / columns});
    const Key key = makeKey("rows", tensor->key(), taken.first, taken.count);
    if (const auto found = kept_.find(key); found != kept_.end()) {
        return found->second;
    }
    const int64_t count = taken.count * columns;
    const bool keeps = count * floatBytes <= roomToKeep_;
    auto& [reused, length] = buffers_[buffer];
    const bool needsOwn = keeps && !isOnGpu();
    if (!needsOwn && length < count) {
        reused = nullptr;
        reused = allocate(count);
        length = count;
    }
    const Floats values = needsOwn ? allocate(count) : reused;
    read(tensor, {taken.first * columns, count}, values.get());
    ArrayPtr array = wrap(values, taken.count, columns);
    if (keeps) {
        roomToKeep_ -= count * floatBytes;
        kept_.emplace(key, array);
    }
    return array;
}

ArrayPtr Session::makeArray(std::vector<float> values, int64_t rows, int64_t columns) {
    const auto owner = std::make_shared<std::vector<float>>(std::move(values));
    return wrap({owner, owner->empty() ? nullptr : owner->data()}, rows, columns);
}

ArrayPtr Session::wrap(const Floats& values, int64_t rows, int64_t columns) {
    WsArray* array = nullptr;
    check(engine_.network().makeArray(place_, values.get(), rows, columns, &array));
    return {array, [release = engine_.network().releaseArray, held = isOnGpu() ? nullptr : values](WsArray* old) {
                release(old);
            }};
}

void Session::runLayer(const WsLayer& layer, const WsBatch& batch) {
    WsAttention used = WsMath;
    compute([&] { return engine_.network().runLayer(place_, &layer, &batch, &used); });
    if (attentionsUsed_.insert(used).second && used != attention_) {
        warn(fmt::format("{} cannot take some of this model's attention, so math is used there.", nameOf(attention_)));
    }
}

void Session::normalize(WsNorm norm, const WsWeights& weights, const WsBatch& batch) {
    compute([&] { return engine_.network().normalize(place_, norm, &weights, &batch); });
}

void Session::addLogits(const WsLogitBlock& block) {
    compute([&] { return engine_.network().addLogits(place_, &block); });
}

void Session::check(const char* failure) const {
    if (failure != nullptr) {
        const std::string_view message = failure;
        fail("LibTorch could not run the model ({}); try a shorter context{}.", message.substr(0, message.find('\n')),
             isOnGpu() ? ", or the CPU as the device" : "");
    }
}

void Session::compute(const std::function<const char*()>& call) {
    job_.throwIfCancelled();
    const Clock::time_point start = Clock::now();
    check(call());
    computing_ += Clock::now() - start;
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
    RunReport report{isOnGpu() ? fmt::format("cuda:{}", place_.device) : "cpu",
                     fmt::format("{}", fmt::join(names, "+")),
                     Seconds(Clock::now() - start_ - computing_).count(),
                     tokens_ > 0 ? tokens_ / Seconds(computing_).count() : 0,
                     peakProcessBytes(),
                     0,
                     warnings_};
    if (isOnGpu()) {
        check(engine_.network().peakDeviceBytes(place_, &report.peakDeviceBytes));
    }
    return report;
}

} // namespace ws
