#include "model/adapter/lora.h"

#include "base/text.h"
#include "model/adapter/adapter_names.h"
#include "model/adapter/diffusion_lora.h"
#include "model/adapter/expert_lora.h"
#include "model/adapter/low_rank_update.h"
#include "model/config.h"

#include <set>

namespace ws {
namespace {

std::string savedName(const Weight& saved) {
    return without(nameInBase(saved.name), ".modules_to_save");
}

/// Counting may take "decoder.x" for "encoder.x" at little cost, but merging may not.
bool namesSameWeight(const std::string& inAdapter, const std::string& inBase) {
    const std::string ours = "." + moduleOf(inAdapter);
    const std::string theirs = "." + moduleOf(inBase);
    const auto isBackbone = [](const std::string& name) {
        return name.starts_with("model.") || name.starts_with("transformer.");
    };
    return ours.ends_with(theirs) || theirs.ends_with(ours) || (isBackbone(inAdapter) && isBackbone(inBase)) ||
           nameWithoutHolders(inAdapter) == nameWithoutHolders(inBase);
}

/// A vocabulary or a set of labels may have changed in size.
bool canReplace(const Weight& weight, const Shape& saved) {
    const Shape& shape = weight.values->shape();
    const bool isResizable = !isInNumberedBlock(weight.name) && weight.role != Role::Norm && !shape.empty();
    return shape == saved || (isResizable && shape.size() == saved.size() &&
                              std::equal(shape.begin() + 1, shape.end(), saved.begin() + 1));
}

TensorPtr unitMatrix() {
    const float one = 1;
    return memoryTensor(DType::F32, {1, 1}, std::string(reinterpret_cast<const char*>(&one), sizeof one));
}

void takeValues(Weight& weight, const TensorPtr& values) {
    weight.values = weight.reference = values;
    // What was packed stays outputs by inputs, which the flag would deny once the packing is gone.
    weight.conv1d = weight.conv1d && !weight.packing;
    weight.packing = nullptr;
    weight.encoding = nullptr;
}

/// Follows PEFT: loading and merging write into parameters, which tied names share, and saved copies come last.
class Merge {
public:
    Merge(const Model& adapter, const Model& base)
        : adapter_(adapter), base_(base), config_(adapter), index_(base), merged_(base) {}

    Model finish(Job& job) {
        const LoraContents contents = isDiffusionLora(adapter_)
                                          ? diffusionContentsOf(job, adapter_, base_, merged_.container.warnings)
                                          : contentsOf(adapter_, config_);
        addOmittedNames(contents);
        for (const Weight* saved : contents.overwrites) {
            for (const size_t index : sharersOf(placeFor(*saved))) {
                replace(merged_.weights[index], *saved);
            }
        }
        for (const LoraModule& module : contents.modules) {
            adapt(module);
        }
        for (const auto& [index, values] : mergedExperts(adapter_, base_, contents.expertStacks, config_)) {
            Weight& weight = merged_.weights[index];
            requireDecoded(weight, values->shape());
            takeValues(weight, values);
        }
        for (const Weight* saved : contents.copies) {
            takeCopy(*saved);
        }
        Container& container = merged_.container;
        const Container& own = adapter_.container;
        container.warnings.insert(container.warnings.end(), own.warnings.begin(), own.warnings.end());
        container.damage.insert(container.damage.end(), own.damage.begin(), own.damage.end());
        container.weightFiles.insert(container.weightFiles.end(), own.weightFiles.begin(), own.weightFiles.end());
        return std::move(merged_);
    }

private:
    [[noreturn]] void failAsWrongBase(const std::string& cause) const {
        failAt(base_.container.path, "it is not this adapter's base, since {}; name {}.", cause, rightBaseOf(adapter_));
    }

    [[noreturn]] void failAsUnsupported(const std::string& cause) const {
        failAt(adapter_.container.path, "{}; {}.", cause, mergeElsewhere);
    }

    std::optional<size_t> find(const std::string& name) const {
        if (const auto added = added_.find(name); added != added_.end()) {
            return added->second;
        }
        const std::optional<size_t> index = index_.find(name);
        return index && namesSameWeight(name, base_.weights[*index].name) ? index : std::nullopt;
    }

    /// Names are matched loosely, so two of the adapter's could otherwise land on one weight.
    size_t claim(const std::string& name) {
        const std::optional<size_t> index = find(name);
        if (!index) {
            failAsWrongBase(fmt::format("it has no '{}'", name));
        }
        if (const std::string& first = claims_.emplace(*index, name).first->second; first != name) {
            failAsWrongBase(fmt::format("it has only one weight for '{}' and '{}'", first, name));
        }
        return *index;
    }

    void add(const std::string& name, Weight weight) {
        weight.id = weight.name = name;
        weight.role = isParameter(weight.role) ? guessParameterRole(name, weight.values->shape()) : weight.role;
        added_[name] = merged_.weights.size();
        merged_.weights.push_back(std::move(weight));
    }

    /// The weight itself, and all that are tied to it.
    std::vector<size_t> sharersOf(size_t index) const {
        std::vector<size_t> sharers;
        for (size_t other = 0; other < merged_.weights.size(); ++other) {
            if (merged_.weights[other].ownerId() == merged_.weights[index].ownerId()) {
                sharers.push_back(other);
            }
        }
        return sharers;
    }

    /// What a head that the file omits is tied to. Null unless that is certain.
    const Weight* ownerOfOmitted(const std::string& name) const {
        if (!isLanguageHeadName(name) || !configTiesHead(base_).value_or(false)) {
            return nullptr;
        }
        if (lastPart(name) != "weight") {
            return name.ends_with(".decoder.bias") ? base_.find(without(name, ".decoder")) : nullptr;
        }
        const auto isEmbedding = [](const Weight& weight) {
            return weight.tiedTo.empty() && isTokenEmbeddingName(weight.name);
        };
        return std::ranges::count_if(base_.weights, isEmbedding) == 1
                   ? &*std::ranges::find_if(base_.weights, isEmbedding)
                   : nullptr;
    }

    void addIfOmitted(const std::string& name) {
        if (const Weight* owner = find(name) ? nullptr : ownerOfOmitted(name)) {
            Weight head = *owner;
            head.tiedTo = owner->id;
            add(name, std::move(head));
        }
    }

    void addOmittedNames(const LoraContents& contents) {
        for (const LoraModule& module : contents.modules) {
            addIfOmitted(module.name + ".weight");
            if (module.bias) {
                addIfOmitted(module.name + ".bias");
            }
        }
        for (const Weight& weight : adapter_.weights) {
            addIfOmitted(savedName(weight));
        }
        const bool savesEmbedding = std::ranges::any_of(
            contents.copies, [](const Weight* saved) { return isTokenEmbeddingName(savedName(*saved)); });
        if (!savesEmbedding || !configTiesHead(base_).value_or(false) || replacesLanguageHead(taskOf(config_.json()))) {
            return;
        }
        // The head keeps the old embedding, and so needs a name of its own.
        if (base_.family != nullptr && isCausalLanguageModel(readConfig(base_))) {
            addIfOmitted(fmt::format("{}.weight", base_.family->headModule));
        }
        if (!config_.isSet("ensure_weight_tying")) {
            merged_.container.warnOnce("The adapter has its own embedding, so the head is no longer tied to it.");
        }
    }

    /// A new task brings a new head, but never a new layer of the blocks.
    size_t placeFor(const Weight& saved) {
        const std::string name = savedName(saved);
        const std::string top = name.substr(0, name.find('.'));
        if (!find(name) && (!isInNumberedBlock(name) || contains(top, "classifier") || contains(top, "head"))) {
            Weight weight = saved;
            weight.tiedTo.clear();
            weight.requiresGrad.reset();
            add(name, std::move(weight));
        }
        return claim(name);
    }

    void replace(Weight& weight, const Weight& saved) const {
        if (weight.conv1d && (weight.packing || saved.packing)) {
            failAsUnsupported(fmt::format("it replaces the packed Conv1D '{}' in an unknown layout", weight.name));
        }
        if (!canReplace(weight, saved.values->shape())) {
            failAsWrongBase(fmt::format("'{}' is {} and '{}' is {}", weight.name, formatShape(weight.values->shape()),
                                        saved.name, formatShape(saved.values->shape())));
        }
        weight.values = weight.reference = saved.values;
        weight.packing = saved.packing;
        weight.encoding = saved.encoding;
    }

    void takeCopy(const Weight& saved) {
        const size_t index = placeFor(saved);
        Weight& weight = merged_.weights[index];
        const bool staysTied = config_.isSet("ensure_weight_tying") &&
                               (isTokenEmbeddingName(weight.name) || isLanguageHeadName(weight.name));
        if (adapted_.contains(index) || (staysTied && updated_.contains(index))) {
            failAsUnsupported(fmt::format("it both adapts and replaces '{}'", weight.name));
        }
        if (!staysTied) {
            untie(index);
        }
        for (const size_t sharer : sharersOf(index)) {
            replace(merged_.weights[sharer], saved);
        }
    }

    void untie(size_t index) {
        Weight& weight = merged_.weights[index];
        std::string heir;
        for (Weight& other : merged_.weights) {
            if (other.tiedTo == weight.id) {
                other.tiedTo = heir;
                heir = heir.empty() ? other.id : heir;
            }
        }
        weight.tiedTo.clear();
    }

    /// PEFT goes by the layer's class. `fan_in_fan_out` tells only that of the last layer that it adapted.
    bool holdsInputsByOutputs(const Weight& weight, const LoraModule& module) const {
        if (module.isEmbedding || weight.packing || weight.conv1d) {
            return module.isEmbedding || !weight.packing;
        }
        const Shape& shape = weight.values->shape();
        if (!config_.isSet("fan_in_fan_out") || base_.family != nullptr || shape.size() != 2) {
            return false;
        }
        if (shape[0] != shape[1]) {
            return shape[0] != module.b->shape()[0];
        }
        if (!isOneOf(lastPart(module.name), {"c_attn", "q_attn", "c_proj", "c_fc"})) {
            failAsUnsupported(fmt::format(
                "it sets fan_in_fan_out, and nothing says whether the square '{}' is a Conv1D", weight.name));
        }
        return true;
    }

    void adapt(const LoraModule& module) {
        const size_t index = claim(module.name + ".weight");
        const Weight& weight = merged_.weights[index];
        const bool isTransposed = holdsInputsByOutputs(weight, module);
        Shape shape = module.a->shape();
        const double scale =
            module.scale.value_or(config_.scaleOf(module.name, std::exchange(shape[0], module.b->shape()[0])));
        if (isTransposed) {
            std::swap(shape[0], shape[1]);
        }
        if (shape != weight.values->shape() || (isTransposed && shape.size() != 2)) {
            failAsWrongBase(fmt::format("'{}' is {} and the adapter's change to it is {}", weight.name,
                                        formatShape(weight.values->shape()), formatShape(shape)));
        }
        if (module.magnitudes && updated_.contains(index)) {
            failAsUnsupported(fmt::format("it applies DoRA to both '{}' and a weight tied to it", weight.name));
        }
        update(index, {module.a, module.b, scale, isTransposed, module.magnitudes});
        if (module.bias) {
            adaptBias(module, scale);
        }
    }

    void adaptBias(const LoraModule& module, double scale) {
        const std::string name = module.name + ".bias";
        if (!find(name)) {
            failAt(adapter_.container.path,
                   "it has lora_bias, and the base has no '{}' to merge that into; name a base that has one.", name);
        }
        const size_t index = claim(name);
        if (module.bias->shape().size() != 1 || merged_.weights[index].values->shape() != module.bias->shape()) {
            failAsWrongBase(fmt::format("its '{}' is not {}", name, formatShape(module.bias->shape())));
        }
        update(index, {unitMatrix(), module.bias, scale});
    }

    void update(size_t index, const LowRankUpdate& change) {
        adapted_.insert(index);
        const std::vector<size_t> sharers = sharersOf(index);
        std::vector<std::string> names;
        for (const size_t sharer : sharers) {
            Weight& weight = merged_.weights[sharer];
            requireDecoded(weight, merged_.weights[index].values->shape());
            takeValues(weight, withUpdate(weight.values, change));
            updated_.insert(sharer);
            names.push_back(weight.name);
        }
        const bool mayHaveOmittedHead = isTokenEmbeddingName(names.front()) && configTiesHead(base_).value_or(false) &&
                                        !replacesLanguageHead(taskOf(config_.json()));
        if (names.size() > 1 || mayHaveOmittedHead) {
            merged_.container.warnOnce(fmt::format(
                "The base ties {}{}, so as in PEFT a change merged into one is in all, unlike in the unmerged adapter.",
                listSome(names), names.size() > 1 ? "" : " to its head"));
        }
    }

    /// Eight bits that no scheme claimed are codes whose scales lie elsewhere.
    void requireDecoded(const Weight& weight, const Shape& shape) const {
        const Tensor& values = *weight.values;
        if (!isFloat(values.dtype()) || bytesOf(values.dtype()) == 1 || weight.isNested() ||
            !values.whyUnreadable().empty() || values.shape() != shape) {
            failAt(base_.container.path, "its '{}' ({}) is not decoded to real values; name an unquantized base.",
                   weight.name, weight.typeName());
        }
    }

    const Model& adapter_;
    const Model& base_;
    LoraConfig config_;
    BaseIndex index_;
    Model merged_;
    std::map<std::string, size_t> added_;  ///< Weights that the base's file lacks
    std::map<size_t, std::string> claims_; ///< The adapter's name for each weight that it touches
    std::set<size_t> adapted_;
    std::set<size_t> updated_; ///< Those, and what is tied to them
};

} // namespace

ModelPtr withAdapterMerged(Job& job, const Model& adapter, const Model& base) {
    requireAdapterAndBase(adapter, base);
    if (base.translation) {
        failAt(base.container.path,
               "it has GGUF's or Meta's names and layout, not the adapter's; convert it to a folder and name that.");
    }
    if (!base.foreignQuantization.empty()) {
        failAt(base.container.path, "its quantization ({}) is not decoded; name an unquantized base.",
               base.foreignQuantization);
    }
    return std::make_shared<const Model>(Merge(adapter, base).finish(job));
}

} // namespace ws
