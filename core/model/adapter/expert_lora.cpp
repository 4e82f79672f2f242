#include "model/adapter/expert_lora.h"

#include "model/adapter/adapter_names.h"
#include "model/adapter/low_rank_update.h"
#include "model/config.h"
#include "model/packed/expert_layout.h"
#include "model/parts.h"
#include "tensor/assembled.h"
#include "tensor/layout.h"

namespace ws {
namespace {

constexpr std::string_view expertsWord = ".experts.";

/// One layer's routed experts.
struct ExpertLayer {
    std::vector<size_t> weights;
    int64_t count = 0;
    int64_t width = 0;
};

int64_t expertNumberIn(const std::string& name) {
    const std::string rest =
        name.substr(std::min(name.find(expertsWord), name.size() - expertsWord.size()) + expertsWord.size());
    return parseSize(rest.substr(0, rest.find('.'))).value_or(-1);
}

class ExpertMerge {
public:
    ExpertMerge(const Model& adapter, const Model& base, const LoraConfig& config)
        : adapter_(adapter), base_(base), config_(config) {
        const Json settings = readConfig(base);
        hidden_ = asSize(member(textConfig(settings), "hidden_size")).value_or(0);
        for (size_t index = 0; hidden_ > 0 && index < base.weights.size(); ++index) {
            if (const Weight& weight = base.weights[index]; isExpertMatrix(weight)) {
                const std::string name = nameWithoutHolders(weight.name);
                ExpertLayer& layer = layers_[contains(name, expertsWord) ? name.substr(0, name.find(expertsWord))
                                                                         : moduleOf(moduleOf(name))];
                const Shape& shape = weight.values->shape();
                layer.weights.push_back(index);
                layer.count = std::max(layer.count, shape.size() > 2 ? shape.front() : expertNumberIn(name) + 1);
                layer.width = weight.part.slot == Slot::Down ? shape.end()[-2] * shape.back() / hidden_ : layer.width;
            }
        }
    }

    std::map<size_t, TensorPtr> merge(const std::vector<LoraModule>& stacks) {
        for (const LoraModule& module : stacks) {
            // Square factors do not show which way round they are, but all of an adapter's are alike.
            const MatrixSize size = sizeOf(module);
            isReversed_ = size.rows != size.columns ? std::optional(module.a->shape()[1] == size.rows) : isReversed_;
        }
        std::ranges::for_each(stacks, std::bind_front(&ExpertMerge::adapt, this));
        return std::move(merged_);
    }

private:
    [[noreturn]] void failAsMisfit(const LoraModule& module) const {
        failAt(base_.container.path,
               "it is not this adapter's base, since it has no gated experts that fit '{}'; name {}.", module.name,
               rightBaseOf(adapter_));
    }

    const ExpertLayer& layerOf(const LoraModule& module) const {
        const auto found = layers_.find(moduleOf(nameWithoutHolders(module.name)));
        if (found == layers_.end() || found->second.count < 1 || module.a->shape().size() != 2 ||
            module.a->shape()[0] % found->second.count != 0 ||
            std::ranges::none_of(
                found->second.weights,
                [this](size_t index) {
                    return base_.weights[index].part.slot == Slot::Gate ||
                           base_.weights[index].part.slot == Slot::GateUp;
                })) {
            failAsMisfit(module);
        }
        return found->second;
    }

    bool isDown(const LoraModule& module) const {
        return module.a->shape()[1] + module.b->shape()[0] == hidden_ + layerOf(module).width;
    }

    /// Of one expert's change, as outputs by inputs.
    MatrixSize sizeOf(const LoraModule& module) const {
        const int64_t width = layerOf(module).width;
        const MatrixSize size = isDown(module) ? MatrixSize{hidden_, width} : MatrixSize{2 * width, hidden_};
        if (std::minmax(module.a->shape()[1], module.b->shape()[0]) != std::minmax(size.rows, size.columns)) {
            failAsMisfit(module);
        }
        return size;
    }

    bool isStoredTransposed(const Weight& weight, MatrixSize size) const {
        if (size.rows != size.columns) {
            return weight.values->shape().back() != size.columns;
        }
        const std::optional<Architecture> architecture = architectureOf(base_);
        const std::optional<TensorMatch> match =
            architecture ? architecture->family().match(weight.name) : std::nullopt;
        if (!match) {
            failAt(base_.container.path, "nothing says which side of its square '{}' is the input; {}.", weight.name,
                   mergeElsewhere);
        }
        return match->row->isTransposed;
    }

    /// Before PEFT 0.19, A was on the side of a stack's second dimension, which is usually the outputs.
    bool isReversed(bool isTransposed) const {
        const std::string version = asText(member(config_.json(), "peft_version"));
        if (!isReversed_ && (isTransposed || version.empty())) {
            failAt(adapter_.container.path, "nothing says which way round its square factors of experts are; {}.",
                   mergeElsewhere);
        }
        return isReversed_.value_or(naturalLess(version, "0.19"));
    }

    /// A has each expert's rows together. In B the experts alternate.
    LowRankUpdate updateOf(const LoraModule& module, int64_t expert, bool isTransposed) const {
        const int64_t experts = layerOf(module).count;
        const int64_t rank = module.a->shape()[0] / experts;
        const int64_t columns = module.a->shape()[1];
        const TensorPtr a = sliced(module.a, expert * rank * columns, {rank, columns});
        const TensorPtr b = stridedView(sliced(heldInMemory(module.b), expert, {module.b->elements() - expert}),
                                        {module.b->shape()[0], rank}, {rank * experts, experts});
        const double scale = config_.scaleOf(module.name + (isDown(module) ? ".down_proj" : ".gate_up_proj"), rank);
        return isReversed(isTransposed) ? LowRankUpdate{transposed(b), transposed(a), scale, isTransposed}
                                        : LowRankUpdate{a, b, scale, isTransposed};
    }

    TensorPtr mergedStack(const LoraModule& module, const Weight& weight) const {
        const MatrixSize size = sizeOf(module);
        const Shape& shape = weight.values->shape();
        if (shape[1] * shape[2] != size.rows * size.columns) {
            failAsMisfit(module);
        }
        const bool isTransposed = isStoredTransposed(weight, size);
        std::vector<TensorPtr> experts;
        experts.reserve(static_cast<size_t>(shape[0]));
        for (int64_t expert = 0; expert < shape[0]; ++expert) {
            experts.push_back(withUpdate(sliced(weight.values, expert * shape[1] * shape[2], {shape[1], shape[2]}),
                                         updateOf(module, expert, isTransposed)));
        }
        return reshaped(concatenated(experts, 0), shape);
    }

    TensorPtr mergedMatrix(const LoraModule& module, const Weight& weight) const {
        const int64_t expert = expertNumberIn(weight.name);
        const int64_t width = layerOf(module).width;
        if (expert < 0 || weight.values->shape() != (isDown(module) ? Shape{hidden_, width} : Shape{width, hidden_})) {
            failAsMisfit(module);
        }
        LowRankUpdate update = updateOf(module, expert, false);
        if (const int64_t rank = update.b->shape()[1]; !isDown(module)) {
            update.b = sliced(update.b, weight.part.slot == Slot::Gate ? 0 : width * rank, {width, rank});
        }
        return withUpdate(weight.values, update);
    }

    void adapt(const LoraModule& module) {
        for (const size_t index : layerOf(module).weights) {
            if (const Weight& weight = base_.weights[index]; (weight.part.slot == Slot::Down) == isDown(module)) {
                merged_[index] =
                    weight.values->shape().size() > 2 ? mergedStack(module, weight) : mergedMatrix(module, weight);
            }
        }
    }

    const Model& adapter_;
    const Model& base_;
    const LoraConfig& config_;
    int64_t hidden_ = 0;
    std::map<std::string, ExpertLayer> layers_;
    std::optional<bool> isReversed_; ///< Whether A is on the side of the outputs
    std::map<size_t, TensorPtr> merged_;
};

} // namespace

std::map<size_t, TensorPtr> mergedExperts(const Model& adapter, const Model& base,
                                          const std::vector<LoraModule>& stacks, const LoraConfig& config) {
    return stacks.empty() ? std::map<size_t, TensorPtr>() : ExpertMerge(adapter, base, config).merge(stacks);
}

} // namespace ws
