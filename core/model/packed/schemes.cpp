#include "model/packed/schemes.h"

#include "model/classify.h"
#include "model/packed/assembly.h"
#include "model/packed/leftovers.h"
#include "model/packed/torch_layouts.h"

namespace ws {
namespace {

/// The first that claims a tensor has it.
constexpr std::array schemes{&torchaoScheme,   &bnb4Scheme,   &llmInt8Scheme, &gptqOrAwqScheme,   &packedIntegerScheme,
                             &comfyInt4Scheme, &scaledScheme, &mxfp4Scheme,   &mxfp4BlocksScheme, &packedFloat4Scheme,
                             &nvfp4Scheme,     &mlxScheme,    &exl3Scheme};

class Assembler {
public:
    Assembler(Job& job, std::vector<StoredTensor>& tensors, Model& model)
        : job_(job), model_(model), settings_(QuantizationSettings::of(model)), pool_(tensors) {}

    void foldPackedWeights() {
        model_.foreignQuantization = settings_.foreignMethod();
        if (model_.foreignQuantization.empty()) {
            settings_.comfyLayers = readComfyLayers(job_, pool_, model_.container);
            for (const auto& [name, layer] : settings_.comfyLayers) {
                if (!layer.foreign.empty()) {
                    noteForeign(layer.foreign);
                    addUndecoded(*pool_.entry(name), layer.foreign);
                }
            }
            foldKnownSchemes();
        }
        // In a damaged model, side data is left over because its weight was cut off.
        if (model_.container.damage.empty()) {
            findUnknownSchemes();
        }
        setAsideCodes();
        warn();
        noteForeign(countedOnly_);
    }

private:
    void noteForeign(const std::string& name) {
        model_.foreignQuantization = model_.foreignQuantization.empty() ? name : model_.foreignQuantization;
    }

    void foldKnownSchemes() {
        for (const StoredTensor& tensor : pool_.tensors()) {
            if (!tensor.values || tensor.encoding) {
                continue;
            }
            // No scheme has codes of a wide float type, but bitsandbytes may label its bytes so.
            const bool isPlain = isWideFloat(tensor.values->dtype());
            for (const Scheme* scheme : schemes) {
                if (std::string name =
                        isPlain && scheme != &bnb4Scheme ? "" : scheme->weightOf(tensor, pool_, settings_);
                    !name.empty()) {
                    fold(*scheme, std::move(name));
                    break;
                }
            }
        }
    }

    void findUnknownSchemes() {
        for (const StoredTensor& tensor : pool_.tensors()) {
            if (tensor.values && model_.foreignQuantization.empty()) {
                const std::string_view sign = signOfUnknownScheme(pool_, tensor);
                noteForeign(sign.empty() ? "" : fmt::format("a scheme with '{}' tensors", sign));
            }
        }
    }

    /// In a scheme that is not known, codes have no values. Without any sign of one, they only put the count in doubt.
    void setAsideCodes() {
        for (const StoredTensor& tensor : pool_.tensors()) {
            if (!tensor.values || !mayHoldCodes(tensor)) {
                continue;
            }
            if (!model_.foreignQuantization.empty()) {
                addUndecoded(*pool_.entry(tensor.name), model_.foreignQuantization);
            } else if (mayBePacked(tensor) && !model_.container.format->hasGgmlNames()) { // A ggml type is a layout.
                perhapsPacked_.push_back(tensor.name);
            }
        }
    }

    TensorPtr foreignTensor(const std::string& name, const Shape& shape, const std::string& scheme) const {
        return undecodedTensor(model_.container.path, name, shape, "it is quantized as " + scheme);
    }

    /// Lists the tensor as it is stored, without values. An export copies its bytes.
    void addUndecoded(StoredTensor& tensor, const std::string& scheme) {
        const Role role = roleOf(tensor);
        const TensorPtr stored = std::move(tensor.values);
        const TensorPtr values = foreignTensor(tensor.name, stored->shape(), scheme);
        const Packing packing{
            std::string(elementType(stored->dtype()).name), stored->dtype(), DType::F32, {{"", stored}}};
        model_.weights.push_back(
            {tensor.name, tensor.name, role, values, values, std::make_shared<const Packing>(packing)});
    }

    TensorPtr decode(const Scheme& scheme, Assembly& assembly) const {
        const auto requireNoOtherPart = [&] {
            const std::string_view part = unknownPartOf(pool_, assembly.name());
            assembly.requireKnown(part.empty(), fmt::format("'{}' tensors", part));
        };
        try {
            TensorPtr values = scheme.decode(assembly);
            requireNoOtherPart();
            return values;
        } catch (const Assembly::Flaw&) {
            requireNoOtherPart(); // What seems to be missing may be there under another name.
            throw;
        }
    }

    void fold(const Scheme& scheme, std::string name) {
        job_.throwIfCancelled();
        std::vector<StoredTensor> parts;
        for (const std::string_view part : scheme.parts) {
            // What stands beside a weight belongs only to the one named "weight".
            const std::string stored = partName(name, part);
            if (TensorPtr found = stored.starts_with(name) || part.starts_with('^') || lastPart(name) == "weight"
                                      ? pool_.take(stored)
                                      : nullptr) {
                parts.push_back({std::string(part), std::move(found)});
            }
        }
        const DType storage = parts.front().values->dtype();
        Assembly assembly(job_, model_.container, settings_, std::move(name),
                          {"", storage, DType::F32, std::move(parts)});
        TensorPtr values;
        try {
            values = decode(scheme, assembly);
        } catch (const Assembly::UnknownVariant& variant) {
            const std::string foreign = fmt::format("{} with {}", assembly.packing().type, variant.what());
            values = foreignTensor(assembly.name(), assembly.shape(), foreign);
            noteForeign(foreign);
        } catch (const Assembly::CountedOnly&) {
            countedOnly_ = assembly.packing().type;
            values = foreignTensor(assembly.name(), assembly.shape(), countedOnly_);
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
        if (!countedOnly_.empty()) {
            container.warnings.push_back(fmt::format("The weights in {} are counted, and not decoded.", countedOnly_));
        }
        if (!perhapsPacked_.empty()) {
            container.doubt(fmt::format("The counts are uncertain, since these tensors of integers may be packed "
                                        "weights, and nothing says how: {}.",
                                        listSome(perhapsPacked_)));
        }
        if (!model_.foreignQuantization.empty()) {
            container.doubt(fmt::format("The model is quantized as {}, which Weightscope does not decode: "
                                        "its codes have no values, and shapes and counts are those stored.",
                                        model_.foreignQuantization));
        }
    }

    Job& job_;
    Model& model_;
    QuantizationSettings settings_;
    TensorPool pool_;
    std::vector<std::string> flawed_;
    std::vector<std::string> perhapsPacked_;
    std::string countedOnly_; ///< The type of such weights
    bool shapesAreKnown_ = true;
};

} // namespace

void assembleWeights(Job& job, std::vector<StoredTensor> tensors, Model& model) {
    model.weights.reserve(tensors.size());
    foldTorchLayouts(tensors);
    Assembler(job, tensors, model).foldPackedWeights();
    constexpr size_t tensorsInPart = 20'000;
    std::vector<Role> roles(tensors.size());
    job.forEach(ceilDiv(std::ssize(tensors), tensorsInPart), [&](int64_t part) {
        const size_t first = static_cast<size_t>(part) * tensorsInPart;
        for (size_t index = first; index < std::min(first + tensorsInPart, tensors.size()); ++index) {
            roles[index] = tensors[index].values ? roleOf(tensors[index]) : Role();
        }
    });
    for (auto next = roles.begin(); StoredTensor & tensor : tensors) {
        if (const Role role = *next++; tensor.values) {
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
