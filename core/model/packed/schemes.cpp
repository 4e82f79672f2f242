#include "model/packed/schemes.h"

#include "model/classify.h"
#include "model/packed/assembly.h"
#include "model/packed/torch_layouts.h"

namespace ws {
namespace {

/// The first that claims a tensor has it.
constexpr std::array schemes{&bnb4Scheme, &llmInt8Scheme, &gptqOrAwqScheme, &packedIntegerScheme, &scaledScheme};

/// Side data that is left over, and so belongs to a scheme that is not known or to a weight that is not there.
std::string_view telltaleOf(const TensorPool& pool, const std::string& name) {
    const std::string_view leaf = lastPart(name);
    if (isOneOf(leaf, {"weight_scale", "weight_scale_inv"})) {
        // A model may be saved with its scales worked out and its weights not yet rounded.
        const Tensor* weight = pool.find(siblingOf(name, "weight"));
        return weight != nullptr && isWideFloat(weight->dtype()) ? "" : leaf;
    }
    if (leaf == "scales") {
        const Tensor* weight = pool.find(siblingOf(name, "weight"));
        return weight != nullptr && !isFloat(weight->dtype()) ? leaf : "";
    }
    return leaf.ends_with("_qdata") || name.ends_with("weight._data") ||
                   isOneOf(leaf, {"scales_and_zeros", "absmax", "SCB", "qweight", "qzeros", "weight_packed", "W_q",
                                  "q_weight", "trellis", "weight_scale_2", "gate_up_proj_blocks"})
               ? leaf
               : "";
}

class Assembler {
public:
    Assembler(Job& job, std::vector<StoredTensor>& tensors, Model& model)
        : job_(job), model_(model), settings_(QuantizationSettings::of(model)), pool_(tensors) {}

    void foldPackedWeights() {
        model_.foreignQuantization = settings_.foreignMethod();
        for (const StoredTensor& tensor : pool_.tensors()) {
            if (!tensor.values || tensor.encoding || !model_.foreignQuantization.empty()) {
                continue;
            }
            for (const Scheme* scheme : schemes) {
                if (std::string name = scheme->weightOf(tensor, pool_, settings_); !name.empty()) {
                    fold(*scheme, std::move(name));
                    break;
                }
            }
        }
        for (const StoredTensor& tensor : pool_.tensors()) {
            if (tensor.values && model_.foreignQuantization.empty()) {
                const std::string_view telltale = telltaleOf(pool_, tensor.name);
                model_.foreignQuantization =
                    telltale.empty() ? "" : fmt::format("a scheme with '{}' tensors", telltale);
            }
        }
        warn();
    }

private:
    void fold(const Scheme& scheme, std::string name) {
        job_.throwIfCancelled();
        std::vector<StoredTensor> parts;
        for (const std::string_view part : scheme.parts) {
            // What stands beside a weight belongs only to the one named "weight".
            const std::string stored = partName(name, part);
            if (TensorPtr found =
                    stored.starts_with(name) || lastPart(name) == "weight" ? pool_.take(stored) : nullptr) {
                parts.push_back({std::string(part), std::move(found)});
            }
        }
        const DType storage = parts.front().values->dtype();
        Assembly assembly(job_, model_.container, settings_, std::move(name),
                          {"", storage, DType::F32, std::move(parts)});
        TensorPtr values;
        try {
            values = scheme.decode(assembly);
        } catch (const Assembly::Flaw& flaw) {
            values = unreadableTensor(
                DType::F32, assembly.shape(),
                fmt::format("{}: the {} weight '{}' cannot be decoded, since {}; download or save "
                            "the model again.",
                            model_.container.path.string(), assembly.packing().type, assembly.name(), flaw.what()));
            flawed_.push_back(fmt::format("'{}' ({})", assembly.name(), flaw.what()));
            shapesAreKnown_ = shapesAreKnown_ && assembly.knowsShape();
        }
        const Role role = guessRole(assembly.name(), DType::F32, values->shape());
        model_.weights.push_back({assembly.name(), assembly.name(), role == Role::Norm ? Role::Linear : role, values,
                                  values, std::make_shared<const Packing>(assembly.packing())});
    }

    void warn() {
        Container& container = model_.container;
        if (!flawed_.empty()) {
            container.warnings.push_back(fmt::format("{} incomplete, and without values{}: {}.",
                                                     flawed_.size() == 1 ? "A packed weight is" : "Packed weights are",
                                                     shapesAreKnown_ ? "" : " or a certain shape", listSome(flawed_)));
            container.countsAreUncertain = container.countsAreUncertain || !shapesAreKnown_;
        }
        // In a damaged model, side data is left over because its weight was cut off.
        model_.foreignQuantization = container.damage.empty() ? model_.foreignQuantization : settings_.foreignMethod();
        if (!model_.foreignQuantization.empty()) {
            container.doubt(fmt::format("The model is quantized as {}, which Weightscope does not decode: "
                                        "shapes, values and counts are those stored.",
                                        model_.foreignQuantization));
        }
    }

    Job& job_;
    Model& model_;
    QuantizationSettings settings_;
    TensorPool pool_;
    std::vector<std::string> flawed_;
    bool shapesAreKnown_ = true;
};

} // namespace

void assembleWeights(Job& job, std::vector<StoredTensor> tensors, Model& model) {
    model.weights.reserve(tensors.size());
    foldTorchLayouts(tensors);
    Assembler(job, tensors, model).foldPackedWeights();
    for (StoredTensor& tensor : tensors) {
        if (tensor.values) {
            const Role role = roleOf(tensor);
            model.weights.push_back({.id = tensor.name,
                                     .name = std::move(tensor.name),
                                     .role = role,
                                     .values = tensor.values,
                                     .reference = tensor.values,
                                     .encoding = std::move(tensor.encoding),
                                     .requiresGrad = tensor.requiresGrad});
        }
    }
}

} // namespace ws
