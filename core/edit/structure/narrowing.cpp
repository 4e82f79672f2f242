#include "edit/structure/narrowing.h"

#include "base/text.h"
#include "edit/structure/layer_stack.h"
#include "model/translation/tensor_table.h"

namespace ws {
namespace {

/// Draft layers have the config's sizes too, and may lie under a module of their own.
std::optional<TensorMatch> matchWithDrafts(const Family& family, const Weight& weight) {
    std::optional<TensorMatch> match = family.match(weight.name);
    const size_t start = weight.name.find('.') + 1;
    if (!match && weight.part.component == Component::Draft) {
        match = family.match(std::string_view(weight.name).substr(start));
        if (match) {
            match->layerNumberAt += start;
        }
    }
    return match;
}

Narrowing layerNarrowing(const Architecture& architecture, const Amount& amount) {
    if (const Json& reason = architecture.family().fact("/fixed_depth"); !reason.is_null()) {
        refuse("{}", asText(&reason));
    }
    if (architecture.depthOf(Stack::Encoder) > 0) {
        refuse("it has two stacks of them");
    }
    const int64_t depth = architecture.size("layers");
    return {{{"", "layer", "", depth, keptCount(amount, depth, "layer", [](int64_t) { return true; })}}};
}

} // namespace

Narrowing findNarrowing(Job& job, const Model& model, const NarrowStep& step) {
    using enum NarrowStep::Method;
    constexpr std::array actions{"narrow the MLPs", "remove heads", "remove layers", "remove experts",
                                 "remove inner channels"};
    const char* action = actions.at(static_cast<size_t>(step.method));
    try {
        if (step.method == Channels) {
            return channelNarrowing(job, model, step);
        }
        const Architecture architecture = requireArchitecture(model, action);
        // This fails unless the config's depth is that of the weights.
        findLayerStack(model, architecture);
        return step.method == Mlp       ? mlpNarrowing(model, architecture, step)
               : step.method == Heads   ? headNarrowing(model, architecture, step.amount)
               : step.method == Experts ? expertNarrowing(model, architecture, step.amount)
                                        : layerNarrowing(architecture, step.amount);
    } catch (const Refusal& reason) {
        failAt(model.container.path, "Weightscope cannot {} of this {}model, since {}.", action,
               model.modelType.empty() ? "" : fmt::format("'{}' ", model.modelType), reason.what());
    }
}

int64_t keptWidth(const NarrowStep& step, int64_t width) {
    const int64_t kept = width - step.amount.of(width);
    if (kept <= 0) {
        refuse("removing {} of {} would leave none", step.amount.text(), countOf(width, "channel"));
    }
    if (step.multiple > width) {
        refuse("{} are fewer than the multiple, {}", countOf(width, "channel"), step.multiple);
    }
    return std::clamp<int64_t>((kept + step.multiple / 2) / step.multiple, 1, width / step.multiple) * step.multiple;
}

int64_t keptCount(const Amount& amount, int64_t length, std::string_view noun,
                  const std::function<bool(int64_t kept)>& isPossible) {
    std::vector<int64_t> possible;
    for (int64_t removed = 1; removed < length; ++removed) {
        if (isPossible(length - removed)) {
            possible.push_back(removed);
        }
    }
    if (possible.empty()) {
        refuse("its config cannot express fewer {}s", noun);
    }
    const int64_t wanted = amount.of(length);
    if (wanted == 0 || std::ranges::count(possible, wanted) > 0) {
        return length - wanted;
    }
    const auto* fraction = std::get_if<double>(&amount.value);
    const double exact = fraction != nullptr ? *fraction * static_cast<double>(length) : 0;
    const auto distanceOf = [exact](int64_t removed) { return std::abs(static_cast<double>(removed) - exact); };
    // Rounding a fraction must not make it another order of damage.
    if (const int64_t nearest = std::ranges::min(possible, {}, distanceOf);
        wanted < length && distanceOf(nearest) <= exact / 2) {
        return length - nearest;
    }
    std::vector<std::string> counts;
    std::ranges::transform(possible, std::back_inserter(counts), formatCount);
    refuse("of its {} it cannot lose {}, but only {}", countOf(length, noun), formatCount(wanted), listSome(counts));
}

std::vector<DescribedWeight> weightsOfBlocks(const Model& model, const Family& family,
                                             std::initializer_list<Block> blocks) {
    std::vector<DescribedWeight> found;
    for (size_t position = 0; position < model.weights.size(); ++position) {
        const Weight& weight = model.weights[position];
        const bool isDraft = weight.part.component == Component::Draft;
        if (weight.isDropped || weight.role == Role::Optimizer || weight.role == Role::Ema ||
            isQuantizationSideData(weight.name) || isLeftOver(weight) ||
            (weight.part.component != Component::Main && !isDraft) ||
            std::ranges::count(blocks, weight.part.block) == 0) {
            continue;
        }
        const std::optional<TensorMatch> match = matchWithDrafts(family, weight);
        if (!match) {
            refuse("it is not known how to narrow '{}'", weight.name);
        }
        const char* stack = isDraft ? "draft." : match->row->stack == Stack::Encoder ? "encoder." : "";
        found.push_back({position, *match, weight.name.substr(0, weight.name.find('.', match->layerNumberAt)),
                         fmt::format("{}{}", stack, match->layer)});
    }
    return found;
}

} // namespace ws
