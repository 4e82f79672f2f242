#include "base/typed_values.h"
#include "edit/quantize/calibrated.h"
#include "edit/quantize/importance.h"
#include "edit/quantize/llama_mixes.h"
#include "edit/quantize/types.h"
#include "edit/quantize/unpacked.h"
#include "formats/gguf/writer.h"
#include "model/packed/encoder.h"
#include "model/packed/ggml_write.h"
#include "model/translation/tensor_table.h"
#include "tensor/cast.h"

#include <cstring>

namespace ws {
namespace {

/// The positions, of those in `among`, that a glob matches by a name in the GGUF, in the source or in transformers.
std::vector<size_t> matching(const Model& model, const std::string& glob, const std::vector<bool>& among) {
    const WeightTest isNamed = namedBy(model, glob);
    const auto isNamedInTransformers = [&](const Weight& weight) {
        const std::string name = transformersNameOf(model.modelType, weight.name);
        return !name.empty() && isNamed({name, name, weight.role, nullptr, nullptr});
    };
    std::vector<size_t> found;
    for (size_t index = 0; index < among.size(); ++index) {
        if (among[index] && (isNamed(model.weights[index]) || isNamedInTransformers(model.weights[index]))) {
            found.push_back(index);
        }
    }
    return found;
}

struct Choice {
    std::vector<std::string_view> types; ///< For each weight. Empty for one that stays as it is.
    std::vector<bool> isSkipped;
};

/// An override may ask for the type that a tensor has, which is no edit and no mistake.
void reportOverride(Draft& draft, const QuantizeStep::TensorType& own, const std::vector<size_t>& named,
                    bool takesAny) {
    std::vector<std::string> unchanged;
    for (const size_t index : named) {
        if (const Weight& weight = draft.model.weights[index]; isSameName(weight.writtenTypeName(), own.type)) {
            unchanged.push_back(weight.name);
        }
    }
    if (!unchanged.empty()) {
        draft.notes.push_back(fmt::format("Already {}, and so written unchanged: {}.", own.type, listSome(unchanged)));
    }
    if (!takesAny && (named.empty() || unchanged.size() < named.size())) {
        draft.warnings.push_back(fmt::format(
            "'{}' matches no tensor that is quantized, so the override to {} has no effect.", own.glob, own.type));
    }
}

Choice choose(Draft& draft, const QuantizeStep& step, const LlamaMix& mix) {
    const Model& model = draft.model;
    Choice choice{typesInMix(model, mix, step.chosenMethod() != QuantizeStep::Method::Nearest),
                  std::vector<bool>(model.weights.size())};
    std::vector<bool> written;
    std::vector<bool> eligible;
    std::vector<bool> usual;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        written.push_back(!model.weights[index].isDropped);
        eligible.push_back(!choice.types[index].empty());
        // Within the language model, llama-quantize's rules decide.
        const Component component = model.weights[index].part.component;
        usual.push_back(eligible.back() && (component == Component::Main || component == Component::Draft));
    }
    std::vector<bool> chosen = step.selection.only.empty() ? usual : std::vector<bool>(eligible.size());
    for (const std::string& glob : step.selection.only) {
        std::vector<size_t> found = matching(model, glob, usual);
        found = found.empty() ? matching(model, glob, eligible) : found;
        if (found.empty()) {
            failAt(model.container.path,
                   "'{}' matches no tensor that this step can take; check it against the tensors' names.", glob);
        }
        std::ranges::for_each(found, [&](size_t index) { chosen[index] = true; });
    }
    for (const std::string& glob : step.selection.skip) {
        const std::vector<size_t> found = matching(model, glob, written);
        if (found.empty()) {
            draft.warnings.push_back(fmt::format("'{}' matches no tensor, so it skips nothing.", glob));
        }
        for (const size_t index : found) {
            chosen[index] = false;
            choice.isSkipped[index] = true;
        }
    }
    for (const QuantizeStep::TensorType& own : step.tensorTypes) {
        const std::vector<size_t> found = matching(model, own.glob, chosen);
        reportOverride(draft, own, matching(model, own.glob, written), !found.empty());
        std::ranges::for_each(found, [&](size_t index) { choice.types[index] = own.type; });
    }
    for (size_t index = 0; index < chosen.size(); ++index) {
        choice.types[index] = chosen[index] ? choice.types[index] : "";
    }
    return choice;
}

/// NaN and infinity are the values whose exponent has every bit set.
template <typename Bits>
bool anyHasAll(const std::byte* values, int64_t count, Bits exponent) {
    Bits found = 0;
    for (int64_t index = 0; index < count; ++index) {
        Bits bits = 0;
        std::memcpy(&bits, values + index * int64_t{sizeof bits}, sizeof bits);
        found |= static_cast<Bits>((bits & exponent) == exponent);
    }
    return found != 0;
}

bool allFinite(DType dtype, const std::byte* values, int64_t count) {
    switch (dtype) {
    case DType::F16:
        return !anyHasAll<uint16_t>(values, count, 0x7C00);
    case DType::BF16:
        return !anyHasAll<uint16_t>(values, count, 0x7F80);
    case DType::F32:
        return !anyHasAll<uint32_t>(values, count, 0x7F80'0000);
    default:
        return !anyHasAll<uint64_t>(values, count, 0x7FF0'0000'0000'0000);
    }
}

/// The same values under the same key, of which reading one that is not finite fails with `error`.
TensorPtr finiteOnly(const TensorPtr& source, const std::string& error) {
    return makeTensor(source->dtype(), source->shape(), source->key(), [source, error](Job& job) {
        Reader reader = source->prepare(job);
        reader.values = [read = reader.values, dtype = source->dtype(), error](Range range, std::byte* out) {
            read(range, out);
            if (!allFinite(dtype, out, range.count)) {
                throw Error(error);
            }
        };
        return reader;
    });
}

std::optional<DType> floatTypeNamed(std::string_view type) {
    for (const auto& [name, dtype] : {std::pair{"f32", DType::F32}, {"f16", DType::F16}, {"bf16", DType::BF16}}) {
        if (type == name) {
            return dtype;
        }
    }
    return std::nullopt;
}

/// Hands each weight its importance, and notes those that the matrix lacks.
class ImportanceSource {
public:
    ImportanceSource(Draft& draft, const QuantizeStep& step)
        : path_(step.imatrix), isEven_(step.chosenMethod() == QuantizeStep::Method::Feedback) {
        if (!path_.empty()) {
            matrix_ = readImportanceMatrix(draft.job, path_);
            requireMatrixFits(*matrix_, draft.model, path_);
        } else if (step.chosenMethod() == QuantizeStep::Method::Importance) {
            matrix_ = measuredImportance(calibrationFor(draft, draft.model, step.calibration));
        }
    }

    std::string hash() const { return matrix_ ? matrix_->hash : ""; }

    /// Null for the method nearest.
    TensorPtr of(const Weight& weight, std::string_view type) {
        if (!matrix_) {
            return isEven_ ? importanceOf(nullptr, weight.values->shape()) : nullptr;
        }
        const ImportanceMatrix::Entry* entry = findImportance(*matrix_, weight.name);
        // Embeddings have no input, and llama-imatrix leaves out the head unless it is asked.
        if (entry == nullptr && weight.name != "output.weight" && !weight.name.ends_with("token_embd.weight")) {
            if (isUnusableUncalibrated(type)) {
                failAt(path_,
                       "it lacks '{}', and {} is unusable without; give that tensor a larger type, or use a "
                       "complete matrix.",
                       weight.name, type);
            }
            missing_.push_back(weight.name);
        }
        return importanceOf(entry, weight.values->shape());
    }

    void warnOfMissing(Draft& draft) const {
        if (!missing_.empty()) {
            draft.warnings.push_back(
                fmt::format("The importance matrix lacks {}, so all their columns count as equally important.",
                            listSome(missing_)));
        }
    }

private:
    fs::path path_;
    bool isEven_; ///< For what error feedback then leaves out, such as an embedding
    std::optional<ImportanceMatrix> matrix_;
    std::vector<std::string> missing_;
};

void giveType(Draft& draft, Weight& weight, std::string_view type, ImportanceSource& importance) {
    // Its blocks are copied, as quantizing them again could only add to the error.
    if (weight.isQuantized() && weight.typeName() == type) {
        return;
    }
    draft.unpack(weight);
    const std::optional<DType> dtype = floatTypeNamed(type);
    if (!dtype) {
        packAsGgml(weight, *findGgmlType(type), draft.backend, importance.of(weight, type));
        return;
    }
    if (weight.values->dtype() == dtype) {
        requireFiniteValues(draft, weight);
        return;
    }
    // These are checked as they are cast, which saves a pass.
    weight.values = finiteOnly(
        castTensor(finiteOnly(weight.values, nonFiniteError(weight)), *dtype),
        fmt::format("'{}' holds values too large for {}; give it a wider type, or skip it.", weight.name, type));
}

void noteFallBacks(Draft& draft) {
    std::map<std::string, int64_t> counts;
    int64_t total = 0;
    for (const Weight& weight : draft.model.weights) {
        if (!weight.wantedType.empty()) {
            ++counts[fmt::format("{} to {}", weight.wantedType,
                                 typeThatFits(weight.wantedType, weight.values->shape().back()))];
            ++total;
        }
    }
    std::vector<std::string> changes;
    changes.reserve(counts.size());
    for (const auto& [change, count] : counts) {
        changes.push_back(fmt::format("{} from {}", count, change));
    }
    if (total > 0) {
        draft.notes.push_back(fmt::format("Rows that are not whole blocks make {} fall back: {}.",
                                          countOf(total, "tensor"), join(changes, ", ")));
    }
}

void quantizeForLlama(Draft& draft, const QuantizeStep& step) {
    Model& model = draft.model;
    const LlamaMix& mix = *findLlamaMix(step.type);
    const Choice choice = choose(draft, step, mix);
    if (std::ranges::all_of(choice.types, &std::string_view::empty)) {
        failAt(model.container.path, "no matrix is left to quantize; check the selection, or keep the model as it is.");
    }
    ImportanceSource importance(draft, step);
    for (size_t index = 0; index < model.weights.size(); ++index) {
        Weight& weight = model.weights[index];
        if (const std::string_view wanted = choice.types[index]; !wanted.empty()) {
            const std::string_view type = typeThatFits(wanted, weight.values->shape().back());
            giveType(draft, weight, type, importance);
            weight.wantedType = type != wanted ? wanted : "";
        } else if (!choice.isSkipped[index] && !weight.isQuantized()) {
            requireFiniteValues(draft, weight);
        }
    }
    noteFallBacks(draft);
    importance.warnOfMissing(draft);
    constexpr int64_t blockLayoutVersion = 2;
    GgufKeys keys(model.container.properties);
    keys.setSize("general.quantization_version", blockLayoutVersion);
    keys.setSize("general.file_type", mix.fileType);
    if (step.chosenMethod() == QuantizeStep::Method::Importance) {
        recordCalibration(model, QuantizeStep::nameOf(step.chosenMethod()), importance.hash());
    }
}

std::vector<std::string_view> llamaTensorTypes() {
    return {"f32",  "f16",  "bf16",   "q8_0",   "q6_k",  "q5_k",    "q5_1",  "q5_0",   "q4_k",    "q4_1",  "q4_0",
            "q3_k", "q2_k", "iq4_nl", "iq4_xs", "iq3_s", "iq3_xxs", "iq2_s", "iq2_xs", "iq2_xxs", "iq1_m", "iq1_s"};
}

constexpr QuantizationType calibratedType(std::string_view name, std::string_view label, std::string_view about) {
    return {name, label, about, {}, 0, true};
}

constexpr std::array llamaTypes{
    QuantizationType{"f16", "F16", "Half precision: nothing lost that matters, at 16 bits."},
    QuantizationType{"bf16", "BF16", "Exact for a model that was saved in bfloat16."},
    QuantizationType{"q8_0", "Q8_0", "8.5 bits, and hard to tell from the original."},
    QuantizationType{"q6_k", "Q6_K", "6.6 bits, with very little loss."},
    QuantizationType{"q5_k_m", "Q5_K_M", "5.5 bits, with more for the sensitive matrices."},
    QuantizationType{"q5_k_s", "Q5_K_S", "5.5 bits throughout."},
    QuantizationType{"q5_1", "Q5_1", "An older 6 bits, with an offset for each block of 32."},
    QuantizationType{"q5_0", "Q5_0", "An older 5.5 bits, in blocks of 32."},
    QuantizationType{"q4_k_m", "Q4_K_M", "The usual choice: 4.5 bits, with more for the sensitive matrices."},
    QuantizationType{"q4_k_s", "Q4_K_S", "4.5 bits nearly throughout."},
    QuantizationType{"q4_1", "Q4_1", "An older 5 bits, with an offset for each block of 32."},
    QuantizationType{"q4_0", "Q4_0", "An older 4.5 bits, which runs fast on CPUs."},
    QuantizationType{"iq4_nl", "IQ4_NL", "4.5 bits on uneven levels, in blocks of 32."},
    QuantizationType{"iq4_xs", "IQ4_XS", "4.25 bits on uneven levels: the smallest of the 4-bit types."},
    QuantizationType{"q3_k_l", "Q3_K_L", "3.4 bits, with 5.5 for the sensitive matrices."},
    QuantizationType{"q3_k_m", "Q3_K_M", "3.4 bits, with 4.5 for the sensitive matrices."},
    QuantizationType{"q3_k_s", "Q3_K_S", "3.4 bits throughout, with a clear loss."},
    QuantizationType{"iq3_m", "IQ3_M", "3.4 bits from a codebook, with 4.5 for the sensitive matrices."},
    QuantizationType{"iq3_s", "IQ3_S", "3.4 bits from a codebook: the size of Q3_K_S, with less loss."},
    calibratedType("iq3_xs", "IQ3_XS", "3.1 to 3.4 bits from a codebook. Needs calibration."),
    calibratedType("iq3_xxs", "IQ3_XXS", "3.1 bits from a codebook. Needs calibration."),
    QuantizationType{"q2_k", "Q2_K", "2.6 bits, with 3.4 for many matrices. Only for large models."},
    calibratedType("q2_k_s", "Q2_K_S", "2.6 bits nearly throughout. Needs calibration."),
    calibratedType("iq2_m", "IQ2_M", "2.6 bits from a codebook. Needs calibration."),
    calibratedType("iq2_s", "IQ2_S", "2.3 bits, with 3.4 for the sensitive matrices. Needs calibration."),
    calibratedType("iq2_xs", "IQ2_XS", "2.3 bits from a codebook. Needs calibration."),
    calibratedType("iq2_xxs", "IQ2_XXS", "2.1 bits from a codebook. Needs calibration."),
    calibratedType("iq1_m", "IQ1_M", "1.75 bits, only for the largest models. Needs calibration."),
    calibratedType("iq1_s", "IQ1_S", "1.6 bits: the smallest, with a severe loss. Needs calibration."),
    // Other names for the medium mixes.
    QuantizationType{"q5_k", "Q5_K", ""},
    QuantizationType{"q4_k", "Q4_K", ""},
    QuantizationType{"q3_k", "Q3_K", ""},
};

} // namespace

const Runtime& llamaCppRuntime() {
    static const Runtime runtime{"llama.cpp", "llama.cpp", true, llamaTypes, llamaTensorTypes, quantizeForLlama};
    return runtime;
}

} // namespace ws
