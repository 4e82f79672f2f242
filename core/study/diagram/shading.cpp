#include "study/diagram/shading.h"

#include <cmath>

namespace ws {
namespace {

// Positions in `DrawingColours::series`.
enum Hue : uint8_t { Blue, Orange, Green, Red, Violet, Yellow, Cyan, Pink, Lime, Brown };

Shade kindOfModule(const Part& part, Role role) {
    if (role == Role::Norm) {
        return {std::nullopt, 1, "Norm or other"};
    }
    switch (part.block) {
    case Block::Embedding:
    case Block::LayerInput:
        return {Orange, 1, "Embedding"};
    case Block::Attention:
    case Block::CrossAttention:
        return {Blue, 1, "Attention"};
    case Block::Recurrent:
        return {Pink, 1, "Recurrent"};
    case Block::Mlp:
        return {Green, 1, "MLP"};
    case Block::Experts:
    case Block::SharedExperts:
        return {Violet, 1, "Experts"};
    case Block::Router:
        return {Yellow, 1, "Router"};
    case Block::Head:
        return {Red, 1, "Head"};
    default:
        break;
    }
    return role == Role::Convolution ? Shade{Cyan, 1, "Convolution"}
           : role == Role::Linear    ? Shade{Lime, 1, "Linear"}
                                     : Shade{std::nullopt, 1, "Norm or other"};
}

size_t positionIn(std::vector<Shade>& categories, const Shade& shade) {
    const auto position =
        static_cast<size_t>(std::ranges::find(categories, shade.text, &Shade::text) - categories.begin());
    if (position == categories.size()) {
        categories.push_back(shade);
    }
    return position;
}

} // namespace

BlockShading::BlockShading(StructurePtr structure, ColourBy by, ShadingSources sources)
    : structure_(std::move(structure)), by_(by), sources_(std::move(sources)),
      values_(structure_->model->weights.size()) {
    const std::vector<Weight>& weights = structure_->model->weights;
    const bool isChecked = by == ColourBy::Health && sources_.findings;
    for (const size_t index : structure_->root.weights()) {
        if (by == ColourBy::Type && (isParameter(weights[index].role) || structure_->root.parameters == 0)) {
            values_[index] = positionIn(categories_, {categories_.size(), 1, weights[index].typeName()});
        } else if (isChecked && weights[index].values->whyUnreadable().empty()) {
            values_[index] = 0;
        } else if ((by == ColourBy::Sparsity || by == ColourBy::Damage) && sources_.survey.scan) {
            values_[index] =
                sources_.survey.valueOf(by == ColourBy::Damage ? Measure::Error : Measure::Sparsity, index);
            highest_ = std::max(highest_, by == ColourBy::Damage ? values_[index].value_or(0) : 1);
        }
    }
    if (by == ColourBy::Health) {
        categories_ = {{Green, 1, "Sound"}, {Blue, 1, "Note"}, {Yellow, 1, "Warning"}, {Red, 1, "Error"}};
    }
    for (const Finding& finding : isChecked ? std::span(*sources_.findings) : std::span<const Finding>()) {
        if (finding.weight && *finding.weight < values_.size()) {
            std::optional<double>& gravest = values_[*finding.weight];
            gravest = std::max(gravest.value_or(0), 3 - static_cast<double>(finding.severity));
        }
    }
    std::ranges::for_each(structure_->root.children, [this](const StructureBlock& block) { survey(block); });
    for (auto& [group, shade] : expertShades_) {
        shade = ofInstance(*std::ranges::max_element(group->children, {}, &StructureBlock::bytes), 0);
    }
}

void BlockShading::survey(const StructureBlock& block) {
    if (block.experts > 0) {
        expertShades_[&block] = {};
    }
    if (block.isModule() && by_ == ColourBy::Part) {
        positionIn(categories_, ofPart(block));
        highest_ = std::max(highest_, static_cast<double>(block.parameters));
    } else if (block.isModule() && by_ == ColourBy::Size) {
        highest_ = std::max(highest_, static_cast<double>(block.bytes));
    }
    for (size_t cell = 0; by_ == ColourBy::ExpertUse && sources_.expertCounts && cell < block.expertWeights.size();
         ++cell) {
        if (const WeightList& weights = block.expertWeights[cell]; !weights.empty()) {
            const size_t expert = cell % static_cast<size_t>(block.experts);
            highest_ = std::max(highest_, sources_.expertCounts->shareOf(weights.front(), expert).value_or(0));
        }
    }
    std::ranges::for_each(block.children, [this](const StructureBlock& child) { survey(child); });
}

Shade BlockShading::ofPart(const StructureBlock& block) const {
    return kindOfModule(block.part, structure_->model->weights[block.instances.front().front()].role);
}

Shade BlockShading::onScale(std::optional<double> value) const {
    if (!value) {
        return {};
    }
    // In steps, so that an SVG file needs few colours.
    constexpr double steps = 32;
    const double strength = !std::isfinite(*value) ? 1
                            : highest_ > 0         ? std::round(*value / highest_ * steps) / steps
                                                   : 0;
    return {Orange, strength,
            by_ == ColourBy::Size ? formatBytes(std::llround(*value))
                                  : formatMeasure(*value, MeasureInfo::Unit::Share)};
}

Shade BlockShading::ofWeights(const WeightList& weights) const {
    std::map<double, double> elementsByValue;
    bool isComplete = true;
    for (const size_t index : weights) {
        const Weight& weight = structure_->model->weights[index];
        const std::optional<double> value = values_[index];
        if (value && !std::isnan(*value) && (isParameter(weight.role) || !isScale())) {
            elementsByValue[*value] += static_cast<double>(weight.values->elements());
        }
        isComplete = isComplete && value;
    }
    if (elementsByValue.empty()) {
        return {};
    }
    if (by_ == ColourBy::Health) {
        const auto gravest = static_cast<size_t>(elementsByValue.rbegin()->first);
        return gravest > 0 || isComplete ? categories_[gravest] : Shade();
    }
    if (by_ == ColourBy::Type) {
        const auto most = std::ranges::max_element(elementsByValue, {}, [](const auto& each) { return each.second; });
        return categories_[static_cast<size_t>(most->first)];
    }
    double sum = 0;
    double elements = 0;
    for (const auto& [value, count] : elementsByValue) {
        sum += value * count;
        elements += count;
    }
    return onScale(elements > 0 ? sum / elements : 0);
}

Shade BlockShading::ofModule(const StructureBlock& module) const {
    if (by_ != ColourBy::Part && by_ != ColourBy::Size) {
        return ofWeights(module.weights());
    }
    const bool isBySize = by_ == ColourBy::Size;
    Shade shade = isBySize ? onScale(module.bytes) : ofPart(module);
    if (!isBySize && highest_ > 0) {
        // The more parameters, the stronger the colour.
        shade.strength = 0.2 + 0.8 * static_cast<double>(module.parameters) / highest_;
    }
    shade.text = module.isTied ? ""
                 : isBySize    ? formatPercent(module.bytes, structure_->root.bytes)
                               : formatPercent(module.parameters, structure_->root.parameters);
    return shade;
}

Shade BlockShading::ofInstance(const StructureBlock& module, size_t instance) const {
    if (by_ != ColourBy::Part && by_ != ColourBy::Size) {
        return ofWeights(module.instances[instance]);
    }
    const Shade whole = ofModule(module);
    return {whole.series, whole.strength};
}

Shade BlockShading::ofExpert(const StructureBlock& group, size_t cell) const {
    const WeightList& weights = group.expertWeights[cell];
    if (by_ == ColourBy::Part || by_ == ColourBy::Size) {
        return expertShades_.at(&group);
    }
    if (by_ == ColourBy::ExpertUse && sources_.expertCounts && !weights.empty()) {
        return onScale(sources_.expertCounts->shareOf(weights.front(), cell % static_cast<size_t>(group.experts)));
    }
    return ofWeights(weights);
}

std::vector<Shade> BlockShading::legend() const {
    std::vector<Shade> entries = categories_;
    if (isScale() && highest_ > 0) {
        entries = {onScale(0), onScale(highest_)};
    }
    if (by_ >= ColourBy::Health) {
        constexpr std::array greys{"Not checked", "Not read", "Not edited, or not measured yet", "Not measured"};
        entries.push_back({std::nullopt, 1, greys[static_cast<size_t>(by_) - static_cast<size_t>(ColourBy::Health)]});
    }
    return entries;
}

std::string_view BlockShading::title() const {
    constexpr std::array titles{"", "Type", "Bytes", "Health", "Zeros", "Relative error", "Tokens routed to an expert"};
    return titles[static_cast<size_t>(by_)];
}

} // namespace ws
