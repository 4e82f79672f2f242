#include "inference/session.h"

#include "base/system.h"
#include "compute/cpu/causal_attention.h"
#include "compute/cpu/kernels.h"
#include "hardware/cpu.h"

#include <fmt/ranges.h>

namespace ws {
namespace {

std::string_view nameOf(WsAttention backend) {
    return attentionNames.at(static_cast<size_t>(backend) + 1);
}

int64_t bytesOf(ArrayType type) {
    return type == ArrayType::Float32 ? 4 : 2;
}

/// What values are read as, if they are not widened to float32 at once.
ArrayType readTypeOf(DType dtype) {
    return dtype == DType::BF16 ? ArrayType::BFloat16 : dtype == DType::F16 ? ArrayType::Float16 : ArrayType::Float32;
}

std::optional<Range> sliceOf(const Module& module) {
    return module.slice ? std::optional(Range{*module.slice, 1}) : std::nullopt;
}

Array asMatrixOf(const Module& module, const Array& stored) {
    const Array own = module.slice ? stored.select(0, 0) : stored;
    return module.isConvolution() ? own.reshape({module.outputs(), -1}) : module.isTransposed ? own.transpose() : own;
}

template <typename Float>
cpu::Heads<Float> stridedHeadsOf(const Array& heads) {
    return {heads.data<Float>(), heads.size(1), heads.stride(0), heads.stride(1), heads.stride(2)};
}

Array attendCausally(const Job& job, const Array& queries, const Array& keys, const Array& values, double scale) {
    std::array inputs{queries, keys, values};
    for (Array& heads : inputs) {
        heads = heads.stride(3) == 1 ? heads : heads.call("contiguous");
    }
    // The next product takes each token's heads together.
    Array out = Array::uninitialised(queries.transpose(1, 2).shape()).transpose(1, 2);
    cpu::attendCausally(job, {out.size(0), out.size(2), out.size(3), static_cast<float>(scale),
                              stridedHeadsOf<const float>(inputs[0]), stridedHeadsOf<const float>(inputs[1]),
                              stridedHeadsOf<const float>(inputs[2]), stridedHeadsOf<float>(out)});
    return out;
}

Key keyOfRows(std::string_view kind, const Tensor& tensor, std::optional<Range> rows) {
    return makeKey(kind, tensor.key(), tensor.shape(), rows ? rows->first : 0, rows ? rows->count : -1);
}

/// `out` is of the tensor's own type, or float32.
void readInto(const Job& job, const Reader& reader, DType dtype, int64_t first, const Array& out) {
    const int64_t count = out.elements();
    job.forEach(chunkCount(count), [&, type = out.type(), data = out.data<std::byte>()](int64_t chunk) {
        const Range part = chunkRange(count, chunk);
        std::byte* own = data + part.first * bytesOf(type);
        if (type == ArrayType::Float32) {
            cpu::readFloats(reader, dtype, {first + part.first, part.count}, reinterpret_cast<float*>(own));
        } else {
            reader.values({first + part.first, part.count}, own);
        }
    });
}

} // namespace

Session::Session(Job& job, Engine engine, const RunSettings& settings, const Placement& placement,
                 Clock::time_point start)
    : job_(job), start_(start), engine_(std::move(engine)), device_(placement.device),
      deviceRoom_(placement.isShortOfMemory ? 0 : placement.deviceBytes), precision_(placement.precision),
      attention_(settings.attention), warnings_(placement.warnings) {
    checkArrayCall(engine_.arrays().useThreads(job.threads()));
    if (settings.precision != precision_ && settings.precision != RunPrecision::Fastest) {
        warn(fmt::format("This {} has no instructions for {}, so f32 is used.", isOnGpu() ? "GPU" : "processor",
                         precisionNames.at(static_cast<size_t>(settings.precision))));
    }
    if (placement.isShortOfMemory) {
        warn("The GPU's memory ran out, so the batches are smaller.");
    }
    const std::string_view name = attentionNames.at(static_cast<size_t>(attention_));
    if (!isOnGpu() && (attention_ == Attention::Efficient || attention_ == Attention::Cudnn)) {
        warn(fmt::format("{} needs a GPU, so math is used.", name));
        attention_ = Attention::Math;
    } else if (isOnGpu() && productType() == ArrayType::Float32 &&
               (attention_ == Attention::Flash || attention_ == Attention::Cudnn)) {
        warn(fmt::format("On a GPU {} computes in float16, so the last digits differ from float32's.", name));
    }
    loading_ = Clock::now() - start_;
}

Session::~Session() {
    held_.clear();
    kept_.clear();
    engine_.arrays().returnMemory(device_);
}

WsAttention Session::attentionFor(bool hasMask) const {
    if (attention_ != Attention::Auto) {
        return static_cast<WsAttention>(static_cast<int>(attention_) - 1);
    }
    // Of the fused kernels for a GPU, only the efficient one takes float32 or a mask.
    return isOnGpu() && (hasMask || productType() == ArrayType::Float32) ? WsEfficient : WsFlash;
}

void Session::forEach(int64_t items, const std::function<void(int64_t)>& work) {
    if (!spreads(items)) {
        for (int64_t item = 0; item < items; ++item) {
            job_.throwIfCancelled();
            work(item);
        }
        return;
    }
    isSpreading_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> ending(&isSpreading_, [](bool* flag) { *flag = false; });
    job_.forEach(items, [&](int64_t item) {
        useOneThread();
        work(item);
    });
}

void Session::keepWeights() {
    // The rest is for one layer that does not fit, the keys and values, and other programs.
    roomToKeep_ = (isOnGpu() ? deviceRoom_ : detectCpu().availableMemoryBytes) / 5 * 3;
}

void Session::keepWeightsOnGpu() {
    if (isOnGpu()) {
        keepWeights();
    }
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
    const std::scoped_lock lock(mutex_);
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

Array Session::readToGpu(const Reader& reader, DType dtype, Range elements, ArrayType type) {
    // Pieces go through pinned memory as they are stored, so the next is read while the GPU copies and computes.
    constexpr int64_t pieceElements = int64_t{1} << 23;
    constexpr int64_t mostQueuedBytes = int64_t{1} << 27;
    const Array none = Array::uninitialised({0}, readTypeOf(dtype));
    Array values = place(none).call("new_empty", {Shape{elements.count}, type});
    for (int64_t first = 0; first < elements.count; first += pieceElements) {
        const int64_t count = std::min(pieceElements, elements.count - first);
        const Array pinned = none.call("new_empty", {Shape{count}, std::nullopt, std::nullopt, std::nullopt, true});
        readInto(job_, reader, dtype, elements.first + first, pinned);
        values.rows(first, count).call("copy_", {place(pinned)});
        queuedBytes_ += count * bytesOf(none.type());
        if (queuedBytes_ > mostQueuedBytes) {
            values.rows(0, 1).onDevice(wsCpu); // Waits for the GPU.
            queuedBytes_ = 0;
        }
    }
    return values;
}

Array Session::read(const TensorPtr& tensor, std::optional<Range> rows, ArrayType type) {
    const Reader& reader = readerOf(tensor);
    Shape shape = tensor->shape();
    const int64_t rowElements = tensor->elements() / shape.front();
    shape.front() = rows ? rows->count : shape.front();
    const Range elements{rows ? rows->first * rowElements : 0, elementCount(shape)};
    if (isOnGpu()) {
        return readToGpu(reader, tensor->dtype(), elements, type).reshape(shape);
    }
    const Array values = Array::uninitialised(shape, readTypeOf(tensor->dtype()) == type ? type : ArrayType::Float32);
    readInto(job_, reader, tensor->dtype(), elements.first, values);
    return values.to(type);
}

template <typename Loaded>
Loaded Session::cached(const Key& key, const std::function<std::pair<Loaded, int64_t>()>& loadWithBytes) {
    std::unique_lock lock(mutex_);
    for (const std::map<Key, std::any>* loaded : {&kept_, &held_}) {
        if (const auto found = loaded->find(key); found != loaded->end()) {
            return std::any_cast<Loaded>(found->second);
        }
    }
    lock.unlock();
    const Clock::time_point start = Clock::now();
    const auto [loaded, bytes] = loadWithBytes();
    lock.lock();
    const bool keeps = bytes <= roomToKeep_;
    roomToKeep_ -= keeps ? bytes : 0;
    (keeps ? kept_ : held_).emplace(key, loaded);
    loading_ += (Clock::now() - start) / (isSpreading_ ? job_.threads() : 1);
    return loaded;
}

void Session::releaseWeights() {
    const std::scoped_lock lock(mutex_);
    held_.clear();
}

Array Session::load(const TensorPtr& wanted, std::optional<Range> rows) {
    const TensorPtr& tensor = sourceOf(wanted);
    readerOf(tensor);
    return cached<Array>(keyOfRows("rows", *tensor, rows), [&] {
        const Array values = read(tensor, rows, ArrayType::Float32);
        return std::pair(values, values.elements() * bytesOf(ArrayType::Float32));
    });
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
    return asMatrixOf(module, load(module.weight, sliceOf(module)));
}

Array Session::biasOf(const Module& module) {
    if (!module.bias) {
        return {};
    }
    return module.slice ? load(module.bias, Range{*module.slice, 1}).select(0, 0) : load(module.bias);
}

Linear Session::linearOf(const Module& module, std::optional<Range> outputs) {
    job_.throwIfCancelled();
    const TensorPtr& tensor = sourceOf(module.weight);
    const std::optional<Range> rows = outputs ? outputs : sliceOf(module);
    const Array bias = outputs && module.bias ? load(module.bias, outputs) : biasOf(module);
    const Reader& reader = readerOf(tensor);
    const int64_t inputs = module.inputs();
    const int64_t firstRow = outputs ? outputs->first : module.slice.value_or(0) * module.outputs();
    const auto readRows = [&](Range own, float* out) {
        cpu::readFloats(reader, tensor->dtype(), {(firstRow + own.first) * inputs, own.count * inputs}, out);
    };
    const Key key = makeKey("linear", keyOfRows("matrix", *tensor, rows), module.isTransposed,
                            module.bias ? sourceOf(module.bias)->key() : Key());
    return cached<Linear>(key, [&] {
        const Linear linear =
            isOnGpu() || productType() != ArrayType::Float32 || module.isTransposed
                ? Linear(job_, precision_, asMatrixOf(module, read(tensor, rows, productType())), bias)
                : Linear(job_, precision_, outputs ? outputs->count : module.outputs(), inputs, readRows, bias);
        return std::pair(linear, linear.bytes());
    });
}

Array Session::convolve(const Convolution& convolution, const Array& input, const Array& matrix) {
    job_.throwIfCancelled();
    const TensorPtr& own = convolution.module.weight;
    return input.call("conv2d",
                      {matrix ? matrix.reshape(own->shape()) : load(own), biasOf(convolution.module),
                       Shape(2, convolution.stride), Shape(2, convolution.padding), Shape(2, 1), convolution.groups});
}

Array Session::attend(const Array& queries, const Array& keys, const Array& values, const Array& mask, bool isCausal,
                      double scale) {
    job_.throwIfCancelled();
    const WsAttention wanted = attentionFor(static_cast<bool>(mask));
    if (wanted == WsFlash && isCausal && !isOnGpu() && productType() == ArrayType::Float32) {
        noteAttention(wanted);
        return attendCausally(job_, queries, keys, values, scale);
    }
    const std::array heads{queries.to(productType()), keys.to(productType()), values.to(productType())};
    const WsAttentionCall call{heads[0].handle(), heads[1].handle(), heads[2].handle(), mask.handle(), isCausal, scale};
    WsAttention used = wanted;
    WsArray* result = nullptr;
    checkArrayCall(engine_.arrays().attend(&call, &used, &result));
    if (noteAttention(used) && used != wanted) {
        warn(fmt::format("{} cannot take some of this model's attention, so math is used there.", nameOf(wanted)));
    }
    return Array(result).to(ArrayType::Float32);
}

bool Session::noteAttention(WsAttention used) {
    const std::scoped_lock lock(mutex_);
    return attentionsUsed_.insert(used).second;
}

void Session::warn(const std::string& warning) {
    const std::scoped_lock lock(mutex_);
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
    report.precision = precisionNames.at(static_cast<size_t>(precision_));
    if (isOnGpu()) {
        checkArrayCall(engine_.arrays().peakDeviceBytes(device_, &report.peakDeviceBytes));
    }
    return report;
}

} // namespace ws
