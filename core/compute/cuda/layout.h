#pragma once

#include "compute/cuda/kernels.h"

namespace ws::cuda {

/// Where a task lies in a lane's buffer: inputs, outputs and then working memory, so that each way takes one copy.
class Layout {
public:
    struct Span {
        size_t first;
        size_t bytes;

        size_t end() const { return first + bytes; }
    };

    explicit Layout(const WsTask& task)
        : values_(take(valueBytesOf(task), 1)),
          maxima_(take(task.maxima != nullptr ? scaleCountOf(task) : 0, sizeof(float))),
          refused_(take(1, sizeof(uint32_t))), codes_(take(codeBytesOf(task), 1)),
          scales_(take(scaleCountOf(task), sizeof(float))),
          errorSums_(take(task.errorSums != nullptr ? errorPieceCount(task) : 0, sizeof(WsErrorSums))),
          largest_(take(scaleCountOf(task), sizeof(uint32_t))),
          grids_(take(task.kernel == WsGgml ? task.count / smallestGgmlGroup : 0, sizeof(ggml::Grid))),
          lanes_(take(errorPieceCount(task) * errorLanes, sizeof(WsErrorSums))) {}

    Span inputs() const { return {0, refused_.first}; }
    Span outputs() const { return {refused_.first, largest_.first - refused_.first}; }
    /// The counters that atomics add to lie within this range.
    Span cleared() const { return {refused_.first, grids_.first - refused_.first}; }
    size_t totalBytes() const { return used_; }

    Placed place(const WsTask& task, uint8_t* buffer) const {
        Placed placed{task, at<uint32_t>(buffer, refused_), at<uint32_t>(buffer, largest_),
                      at<ggml::Grid>(buffer, grids_), at<WsErrorSums>(buffer, lanes_)};
        placed.values = at<uint8_t>(buffer, values_);
        placed.maxima = at<float>(buffer, maxima_);
        placed.codes = at<uint8_t>(buffer, codes_);
        placed.scales = at<float>(buffer, scales_);
        placed.errorSums = at<WsErrorSums>(buffer, errorSums_);
        return placed;
    }

    void copyInputs(const WsTask& task, uint8_t* buffer) const {
        copy(buffer + values_.first, task.values, values_);
        copy(buffer + maxima_.first, task.maxima, maxima_);
    }

    /// Returns whether the values fit their type.
    bool copyOutputs(uint8_t* buffer, const WsTask& task) const {
        copy(task.codes, buffer + codes_.first, codes_);
        copy(task.scales, buffer + scales_.first, scales_);
        copy(task.errorSums, buffer + errorSums_.first, errorSums_);
        return *at<uint32_t>(buffer, refused_) == 0;
    }

    static constexpr int smallestGgmlGroup = 16;

private:
    template <typename Element>
    static Element* at(uint8_t* buffer, Span span) {
        return span.bytes > 0 ? reinterpret_cast<Element*>(buffer + span.first) : nullptr;
    }

    static void copy(void* to, const void* from, Span span) {
        if (span.bytes > 0) {
            memcpy(to, from, span.bytes);
        }
    }

    Span take(int64_t count, size_t size) {
        constexpr size_t alignment = 256;
        const Span span{used_, static_cast<size_t>(count) * size};
        used_ = (span.end() + alignment - 1) / alignment * alignment;
        return span;
    }

    size_t used_ = 0;
    Span values_;
    Span maxima_;
    Span refused_;
    Span codes_;
    Span scales_;
    Span errorSums_;
    Span largest_;
    Span grids_;
    Span lanes_;
};

} // namespace ws::cuda
