#include "edit/quantize/feedback.h"

#include "compute/cpu/rounding_kernels.h"

#include <numeric>

namespace ws {
namespace {

/// In float64, so that what LibTorch's threads change in the last digits is lost when the factor is rounded to float32.
Array choleskyOf(const Array& products, const std::vector<int64_t>& order, double scale) {
    const Array indices = Array::of(order);
    const auto [lower, failure] = products.take(0, indices)
                                      .take(1, indices)
                                      .to(ArrayType::Float64)
                                      .call("mul_.Scalar", {scale})
                                      .callForPair("linalg_cholesky_ex", {false, false});
    if (failure.integers().front() != 0) {
        fail("The calibration gave a layer inputs that are all zero or not finite; check the model with `weightscope "
             "check`, or choose the method nearest.");
    }
    return lower.to(ArrayType::Float32).call("contiguous").onDevice(wsCpu);
}

} // namespace

FeedbackSolver::FeedbackSolver(Array products) : products_(std::move(products)), columns_(products_.size(0)) {
    if (columns_ < 1 || products_.shape() != Shape{columns_, columns_}) {
        throw std::logic_error("Error feedback takes a square matrix.");
    }
}

const FeedbackPlan& FeedbackSolver::planFor(Job& job, const RoundingScheme& scheme) {
    const std::pair kind{scheme.hasFixedSteps ? 0 : scheme.group, scheme.unit()};
    if (!plans_.contains(kind)) {
        Array lower;
        plans_[kind] = planFeedback(job, products_.call("diagonal").doubles(), scheme,
                                    [&](const std::vector<int64_t>& order, double scale) {
                                        lower = choleskyOf(products_, order, scale);
                                        return lower.data<const float>();
                                    });
    }
    return plans_.at(kind);
}

FeedbackResult FeedbackSolver::round(Job& job, const Encoder& encoder, std::span<const float> target) {
    const int64_t elements = std::ssize(target);
    if (encoder.input()->shape().back() != columns_ || elements % columns_ != 0 ||
        (elements % encoder.unit() != 0 && elements != encoder.input()->elements())) {
        throw std::logic_error("Error feedback takes whole rows and whole units.");
    }
    const StoredForm form = encoder.storedForm(job);
    const FeedbackPlan& plan = planFor(job, form.scheme);
    // Rows do not affect one another, so neither the batches nor the threads change the result.
    const int64_t batch = std::lcm(cpu::roundingBatch * columns_, encoder.unit());
    std::vector<PartBytes> batches(static_cast<size_t>(ceilDiv(elements, batch)));
    FeedbackResult result{PartBytes(form.strides.size()), Array::uninitialised({elements / columns_, columns_})};
    job.forEach(std::ssize(batches), [&](int64_t index) {
        const Range range{index * batch, std::min(batch, elements - index * batch)};
        const auto values = target.subspan(static_cast<size_t>(range.first), static_cast<size_t>(range.count));
        PartBytes& parts = batches[static_cast<size_t>(index)];
        parts = form.pack(values, [&](const RoundingScheme& scheme) {
            Rounded rounded(scheme, range.count);
            cpu::roundWithFeedback(scheme, plan, values.data(), range.count / columns_, rounded);
            return rounded;
        });
        form.decode(range, parts, [&](const Encoder::Encoded& encoded) {
            encoded.decode({0, range.count}, result.values.data<float>() + range.first);
        });
    });
    for (const PartBytes& parts : batches) {
        for (size_t part = 0; part < parts.size(); ++part) {
            result.parts[part] += parts[part];
        }
    }
    return result;
}

} // namespace ws
