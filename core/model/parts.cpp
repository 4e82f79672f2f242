#include "model/parts.h"

#include "architecture/inferred_parts.h"
#include "model/config.h"
#include "model/dimensions.h"
#include "model/translation/gguf_family.h"

#include <unordered_map>

namespace ws {
namespace {

/// Not a model such as CLIP, whose two encoders are equals.
bool generatesFromOtherInputs(const Json& config) {
    return (config.contains("vision_config") || config.contains("audio_config")) &&
           (isCausalLanguageModel(config) || modelClass(config).ends_with("ForConditionalGeneration"));
}

/// Works out a part once for all the names that differ only in their numbers.
class PartFinder {
public:
    explicit PartFinder(const Model& model)
        : architecture_(architectureOf(model)), naming_(namingOf(model)),
          components_(familyOf(model.modelType).fact("/components")),
          experts_(statedDimensions(model)[Dimension::Experts]) {
        kindOf_.reserve(model.weights.size());
        std::unordered_map<std::string, size_t> kinds;
        std::vector<const Weight*> examples;
        for (const Weight& weight : model.weights) {
            const auto [kind, isNew] = kinds.try_emplace(kindKeyOf(weight), examples.size());
            kindOf_.push_back(kind->second);
            if (isNew) {
                examples.push_back(&weight);
            }
        }
        const auto anyName = [&](const auto& test) { return std::ranges::any_of(examples, test, &Weight::name); };
        hasTowers_ = generatesFromOtherInputs(readConfig(model)) || anyName(suggestsLanguageModel);
        if (experts_ == 0 && anyName([](const std::string& name) { return contains(name, ".experts."); })) {
            experts_ = 1;
        }
        found_.resize(examples.size());
        std::ranges::transform(examples, found_.begin(), [this](const Weight* example) { return find(*example); });
        try {
            firstDraftLayer_ = naming_ != Naming::Gguf && architecture_ && architecture_->holds("draft_layers")
                                   ? architecture_->size("layers")
                                   : firstGgufDraftLayer(model.container);
        } catch (const Refusal&) {
            firstDraftLayer_ = INT64_MAX;
        }
    }

    void assign(Weight& weight, size_t position) const {
        std::tie(weight.part, weight.role) = found_[kindOf_[position]];
        if (firstDraftLayer_ != INT64_MAX && firstNumberIn(weight.name) >= firstDraftLayer_) {
            weight.part.component = Component::Draft;
        }
    }

private:
    /// All that a part depends on.
    std::string kindKeyOf(const Weight& weight) const {
        const Shape& shape = weight.values->shape();
        std::string key = withoutNumbers(weight.name);
        key.append({static_cast<char>(weight.role), static_cast<char>(shape.size()),
                    static_cast<char>(!shape.empty() && shape.front() == experts_),
                    static_cast<char>(shape.size() > 1 && shape[1] == 1)});
        return key;
    }

    static int64_t firstNumberIn(std::string_view name) {
        const size_t start = std::min(name.find_first_of("0123456789"), name.size());
        return parseSize(name.substr(start, name.find('.', start) - start)).value_or(0);
    }

    Component componentOf(const std::string& name) const {
        Component component = hasTowers_ ? inferComponent(name) : Component::Main;
        for (const std::string& word : components_.empty() ? std::vector<std::string>() : split(name, '.')) {
            component = parseComponent(asText(member(components_, word.c_str()))).value_or(component);
        }
        return component;
    }

    static Role roleIn(const Part& part, const Weight& weight) {
        const size_t rank = weight.values->shape().size();
        if (part.slot == Slot::Tokens && part.block == Block::LayerInput) {
            return Role::Embedding;
        }
        if (part.block != Block::Experts || part.slot == Slot::Norm || rank < 2 || rank > 3 ||
            contains(weight.name, "conv")) {
            return weight.role;
        }
        return weight.name.ends_with("bias") ? Role::Bias : Role::Linear;
    }

    std::pair<Part, Role> find(const Weight& weight) const {
        const Component component = componentOf(weight.name);
        const std::optional<TensorMatch> match = architecture_ && component == Component::Main
                                                     ? architecture_->family().match(weight.name, naming_)
                                                     : std::nullopt;
        Part part = match ? match->row->part : inferPart(weight.name, weight.values->shape(), weight.role, experts_);
        part.component = component;
        if (!isParameter(weight.role)) {
            return {part, weight.role};
        }
        return {part, match && match->row->role ? *match->row->role : roleIn(part, weight)};
    }

    std::optional<Architecture> architecture_;
    Naming naming_;
    const Json& components_;
    int64_t experts_;
    bool hasTowers_ = false;
    int64_t firstDraftLayer_ = INT64_MAX;
    std::vector<size_t> kindOf_; ///< For each weight, its position in `found_`
    std::vector<std::pair<Part, Role>> found_;
};

} // namespace

Naming namingOf(const Model& model) {
    const SourceFormat& format = *model.container.format;
    const bool isTranslated = model.hasConfig() && !model.translation;
    return isTranslated            ? Naming::Transformers
           : format.hasGgmlNames() ? Naming::Gguf
           : format.hasMetaNames() ? Naming::Meta
                                   : Naming::Transformers;
}

std::optional<Architecture> architectureOf(const Model& model) {
    const Naming naming = namingOf(model);
    if (naming == Naming::Transformers) {
        return Architecture::of(readConfig(model));
    }
    const Family& family = naming == Naming::Gguf ? ggufFamilyOf(model.container) : familyOf(model.modelType);
    return family.rows.empty() ? std::nullopt : std::optional(Architecture::withSizes(family, statedAxes(model)));
}

void assignParts(Model& model) {
    const PartFinder finder(model);
    for (size_t position = 0; position < model.weights.size(); ++position) {
        if (model.weights[position].role != Role::Optimizer) {
            finder.assign(model.weights[position], position);
        }
    }
}

} // namespace ws
