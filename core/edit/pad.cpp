#include "base/text.h"
#include "edit/fields.h"
#include "edit/pad_step.h"
#include "edit/padded_tensor.h"
#include "edit/vocabulary.h"
#include "tensor/cast.h"

#include <cmath>

namespace ws {
namespace {

using Goal = PadStep::Goal;

int64_t goalLength(const PadStep& step, int64_t length, int64_t longest) {
    if (step.goal == Goal::Multiple) {
        return checkedMul(ceilDiv(length, step.size), step.size);
    }
    return step.goal == Goal::Length ? step.size : longest;
}

TensorPtr fillerFor(const PadStep& step, const std::string& name, const TensorPtr& tensor, size_t dimension) {
    const DType dtype = tensor->dtype();
    const bool takesMean = step.meanRows && dimension == 0;
    if (takesMean && (!isFloat(dtype) || bytesOf(dtype) < 2)) {
        fail("'{}' is {}, which has no mean row; pad it with a value.", name, elementType(dtype).name);
    }
    TensorPtr filler = takesMean ? meanRow(tensor) : constantFiller(dtype, step.value);
    if (!filler) {
        fail("'{}' is {}, which cannot hold {}; pad with another value, or skip it.", name, elementType(dtype).name,
             step.value);
    }
    return filler;
}

void padWeight(const PadStep& step, Weight& weight, size_t dimension, int64_t length) {
    // Both sides get the same padding, so that it counts as no error.
    const TensorPtr filler = fillerFor(step, weight.name, weight.values, dimension);
    const DType referenceType = weight.reference->dtype();
    weight.values = paddedTensor(weight.values, dimension, length, step.first, filler);
    weight.reference = paddedTensor(weight.reference, dimension, length, step.first, castTensor(filler, referenceType));
}

void padVocabulary(const PadStep& step, Draft& draft) {
    Model& model = draft.model;
    const Vocabulary vocabulary = findVocabulary(model);
    const int64_t length = goalLength(step, vocabulary.size, 0);
    if (length <= vocabulary.size) {
        draft.notes.push_back(
            fmt::format("The vocabulary has {} already, so it is left alone.", countOf(vocabulary.size, "token")));
        return;
    }
    for (const Vocabulary::Member& member : vocabulary.members) {
        draft.unpack(model.weights[member.weight]);
        padWeight(step, model.weights[member.weight], member.dimension, length);
    }
    recordVocabularySize(model, length);
    if (!vocabulary.doubtful.empty()) {
        draft.warnings.push_back(fmt::format(
            "These have a dimension of the vocabulary's size too, and are not padded; check that the export loads: {}.",
            listSome(vocabulary.doubtful)));
    }
    draft.notes.push_back(
        fmt::format("The vocabulary grows from {} to {}.", formatCount(vocabulary.size), countOf(length, "token")));
    if (!step.meanRows) {
        const bool suppressed = suppressTokens(model, {vocabulary.size, length - vocabulary.size});
        draft.warnings.push_back(
            fmt::format("{}, which can outrank every real token{}. Mean rows avoid this.",
                        step.value == 0 ? "Zero rows give the new tokens a logit of 0"
                                        : "Constant rows give the new tokens an arbitrary logit",
                        suppressed ? ", so a folder's generation_config.json will suppress them" : ""));
    }
}

/// The dimension counted from the first, if the weight has it once unpacked.
std::optional<size_t> dimensionIn(const Weight& weight, int64_t dimension) {
    const auto rank = std::ssize(weight.values->shape());
    const int64_t index = dimension < 0 ? dimension + rank : dimension;
    return index >= 0 && index < rank ? std::optional(static_cast<size_t>(index)) : std::nullopt;
}

int64_t unpackedLength(const Weight& weight, size_t dimension) {
    return weight.values->shape()[weight.packing && weight.conv1d ? 1 - dimension : dimension];
}

void padDimension(const PadStep& step, int64_t wanted, Draft& draft) {
    Model& model = draft.model;
    std::vector<std::pair<Weight*, size_t>> targets;
    std::vector<std::string> leftAlone;
    int64_t longest = 0;
    for (const TieGroup& group : selectWeights(model, step.selection, nullptr, nullptr, draft.warnings)) {
        for (const size_t index : group) {
            Weight& weight = model.weights[index];
            if (const auto dimension = dimensionIn(weight, wanted)) {
                targets.emplace_back(&weight, *dimension);
                longest = std::max(longest, unpackedLength(weight, *dimension));
            } else {
                leftAlone.push_back(weight.name);
            }
        }
    }
    bool anyPadded = false;
    for (const auto& [weight, dimension] : targets) {
        const int64_t length = goalLength(step, unpackedLength(*weight, dimension), longest);
        if (length > unpackedLength(*weight, dimension)) {
            draft.unpack(*weight);
            padWeight(step, *weight, dimension, length);
            anyPadded = true;
        } else {
            leftAlone.push_back(weight->name);
        }
    }
    if (!leftAlone.empty()) {
        draft.notes.push_back(
            fmt::format("Left alone, as long enough or without dimension {}: {}.", wanted, listSome(leftAlone)));
    }
    if (anyPadded && model.isAdapter) {
        draft.warnings.emplace_back(
            "The padded shapes no longer match the adapter's config or base, so PEFT will not load them.");
    } else if (anyPadded && model.hasConfig()) {
        draft.warnings.emplace_back(
            "The padded shapes no longer match config.json, so transformers will not load them until it is edited.");
    }
}

} // namespace

std::string PadStep::summary() const {
    return fmt::format("Pad {} to {}", dimension ? fmt::format("dimension {}", *dimension) : "the vocabulary",
                       goal == Goal::Longest ? "the longest"
                                             : (goal == Goal::Multiple ? "a multiple of " : "") + formatCount(size));
}

void PadStep::validate() const {
    if (goal != Goal::Longest && size < 1) {
        fail<UsageError>("Nothing can be padded to {}; give a length or multiple of 1 or more.", size);
    }
    if (!dimension && (goal == Goal::Longest || first || selection != Selection())) {
        fail<UsageError>(
            "The vocabulary is padded as a whole and at its end; leave out longest, first, only and skip.");
    }
    if (meanRows && (dimension || value != 0)) {
        fail<UsageError>("Mean rows are for the vocabulary, and take no value; leave one of them out.");
    }
}

void PadStep::write(Json& object) const {
    if (dimension) {
        object["dim"] = *dimension;
    } else {
        object["vocab"] = true;
    }
    if (goal == Goal::Longest) {
        object["longest"] = true;
    } else {
        object[goal == Goal::Length ? "to" : "multiple"] = size;
    }
    if (meanRows) {
        object["mean"] = true;
    } else {
        object["value"] = std::isfinite(value) ? Json(value)
                                               : Json(std::isnan(value) ? "nan"
                                                      : value > 0       ? "inf"
                                                                        : "-inf");
    }
    if (first) {
        object["first"] = true;
    }
    writeSelection(object, selection);
}

void PadStep::read(Fields& fields) {
    dimension = fields.integer("dim");
    if (dimension.has_value() == fields.flag("vocab").value_or(false)) {
        fail(R"(padding needs one subject; give either "dim" or "vocab".)");
    }
    const auto length = fields.integer("to");
    const auto multiple = fields.integer("multiple");
    const bool longest = fields.flag("longest").value_or(false);
    if (int{length.has_value()} + int{multiple.has_value()} + int{longest} != 1) {
        fail(R"(padding needs one goal; give one of "to", "multiple" and "longest".)");
    }
    goal = length ? Goal::Length : multiple ? Goal::Multiple : Goal::Longest;
    size = length.value_or(multiple.value_or(size));
    value = fields.anyFloat("value").value_or(0);
    meanRows = fields.flag("mean").value_or(false);
    first = fields.flag("first").value_or(false);
    selection = fields.selection();
}

void PadStep::describe(Draft& draft) const {
    if (dimension) {
        padDimension(*this, *dimension, draft);
    } else {
        padVocabulary(*this, draft);
    }
}

} // namespace ws
