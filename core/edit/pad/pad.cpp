#include "base/text.h"
#include "edit/pad/dense_tensor.h"
#include "edit/pad/pad_choices.h"
#include "edit/pad/pad_report.h"
#include "edit/pad/pad_step.h"
#include "edit/pad/padded_tensor.h"
#include "edit/pad/vocabulary.h"
#include "edit/structure/layer_stack.h"
#include "formats/pytorch/jagged.h"
#include "tensor/cast.h"
#include "tensor/layout.h"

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

/// A float type takes the nearest value that it has, as in PyTorch, but not infinity for a number, nor zero.
TensorPtr valueFiller(const PadStep& step, const Weight& weight, Draft& draft) {
    const ElementType& type = elementType(weight.values->dtype());
    TensorPtr filler = constantFiller(type.id, step.constant());
    double held = 0;
    if (filler) {
        readDoubles(filler->prepare(draft.job), type.id, {0, 1}, &held);
    }
    if (!filler || (held == 0 && step.constant() != 0)) {
        fail("'{}' is {}, which cannot hold {}; pad with another value, or skip it.", weight.name, type.name,
             step.constant());
    }
    constexpr double singlePrecision = 1e-7;
    if (isFloat(type.id) && std::abs(held - step.constant()) > singlePrecision * std::abs(step.constant())) {
        draft.warnings.push_back(fmt::format("In {} the pad value {} becomes {}.", type.name, step.constant(), held));
    }
    return filler;
}

/// `dimension` is the first, or comes after dimensions of length 1, as in BART's bias of 1 × tokens.
TensorPtr meanFiller(const Weight& weight, size_t dimension) {
    const Shape& shape = weight.values->shape();
    const Shape fromTokens(shape.begin() + static_cast<ptrdiff_t>(dimension), shape.end());
    if (!isWideFloat(weight.values->dtype()) || elementCount(fromTokens) != weight.values->elements()) {
        fail("'{}' ({}, {}) has no mean row; pad it with a value.", weight.name,
             elementType(weight.values->dtype()).name, formatShape(shape));
    }
    return meanRow(reshaped(weight.values, fromTokens));
}

/// Both sides get the same padding, so that it counts as no error.
void padWeight(const PadStep& step, Weight& weight, size_t dimension, int64_t length, const TensorPtr& filler) {
    // After a cast, the opened type may not hold the padding.
    if (const DType opened = weight.reference->dtype(); opened != filler->dtype()) {
        const bool isDouble = opened == DType::F64 || filler->dtype() == DType::F64;
        weight.reference = castTensor(weight.reference, isDouble ? DType::F64 : DType::F32);
    }
    weight.values = paddedTensor(weight.values, dimension, length, step.first, filler);
    weight.reference =
        paddedTensor(weight.reference, dimension, length, step.first, castTensor(filler, weight.reference->dtype()));
}

void padMembers(const PadStep& step, const TokenTensors& vocabulary, int64_t length, Draft& draft) {
    PadReport report(step, draft);
    for (const TokenTensors::Member& member : vocabulary.members) {
        Weight& weight = draft.model.weights[member.weight];
        if (length > vocabulary.size) {
            draft.unpack(weight);
            const TensorPtr before = weight.values;
            padWeight(step, weight, member.dimension, length,
                      step.takesMean() ? meanFiller(weight, member.dimension) : valueFiller(step, weight, draft));
            report.padded(weight, before, !step.takesMean());
        }
        report.checkFit(weight, member.dimension);
    }
    report.finish();
}

void padVocabulary(const PadStep& step, Draft& draft) {
    Model& model = draft.model;
    const TokenTensors vocabulary = findVocabulary(model);
    const int64_t length = goalLength(step, vocabulary.size, 0);
    padMembers(step, vocabulary, length, draft);
    if (length <= vocabulary.size) {
        draft.notes.push_back(
            fmt::format("The vocabulary has {} already, so it is left alone.", countOf(vocabulary.size, "token")));
        return;
    }
    recordVocabularySize(model, vocabulary.size, length);
    dropTrainingState(draft);
    draft.notes.push_back(
        fmt::format("The vocabulary grows from {} to {}.", formatCount(vocabulary.size), countOf(length, "token")));
    if (!step.takesMean()) {
        const bool suppressed = suppressTokens(model, {vocabulary.size, length - vocabulary.size});
        draft.warnings.push_back(fmt::format(
            "{}, which can outrank every real token{}. Without a value they get mean rows, which avoid this.",
            step.constant() == 0 ? "Zero rows give the new tokens a logit of 0"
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

/// The dimension whose lengths say all about the components' shapes, if one does.
std::optional<size_t> raggedDimensionOf(const Encoding& encoding) {
    if (const JaggedEncoding* jagged = JaggedEncoding::of(encoding)) {
        return jagged->raggedDimension;
    }
    const Shape& first = encoding.components.front();
    const bool agreeInTheRest = !first.empty() && std::ranges::all_of(encoding.components, [&](const Shape& shape) {
        return std::equal(shape.begin() + 1, shape.end(), first.begin() + 1);
    });
    return agreeInTheRest ? std::optional<size_t>(0) : std::nullopt;
}

/// Returns the weight that holds the lengths.
Weight densify(const PadStep& step, Weight& weight, Draft& draft) {
    const std::string name = weight.name + "_lengths";
    const std::string id = weight.id + "_lengths";
    if (std::ranges::any_of(draft.model.weights,
                            [&](const Weight& other) { return other.name == name || other.id == id; })) {
        fail("The lengths of '{}' need the name '{}', which is taken; skip the tensor, or rename the other in the "
             "source.",
             weight.name, name);
    }
    const std::vector<Shape>& components = weight.encoding->components;
    if (components.empty()) {
        fail("'{}' is nested and has no components, so it has no dense shape; skip it.", weight.name);
    }
    if (step.first) {
        fail<UsageError>("The lengths of '{}' count from the start, so its padding cannot come first; leave out first.",
                         weight.name);
    }
    valueFiller(step, weight, draft);
    const TensorPtr lengths = componentLengths(components, raggedDimensionOf(*weight.encoding));
    weight.values = paddedComponents(weight.values, components, step.constant());
    weight.reference = weight.values;
    weight.encoding = nullptr;
    draft.notes.push_back(fmt::format("'{}' becomes dense, and '{}' holds its lengths.", weight.name, name));
    return {id, name, Role::Buffer, lengths, lengths};
}

/// A weight that the step takes.
struct Subject {
    size_t index;
    TensorPtr nestedData{};          // If it was made dense
    std::optional<size_t> lengths{}; // And then, the weight that has those
};

std::vector<Subject> subjectsOf(const PadStep& step, Draft& draft) {
    std::vector<Weight>& weights = draft.model.weights;
    std::vector<Subject> subjects;
    std::vector<std::string> nested;
    for (const TieGroup& group : selectWeights(draft.model, step.selection, nullptr, nullptr, draft.warnings)) {
        for (const size_t index : group) {
            if (!weights[index].isNested()) {
                subjects.push_back({index});
            } else if (step.densifiesNested) {
                subjects.push_back({index, weights[index].values, weights.size()});
                weights.push_back(densify(step, weights[index], draft));
            } else {
                nested.push_back(weights[index].name);
            }
        }
    }
    if (!nested.empty()) {
        draft.warnings.push_back(fmt::format("Nested tensors are not padded, and stay as they are: {}. To pad them, "
                                             "make them dense, and give a value.",
                                             listSome(nested)));
    }
    return subjects;
}

void padSubject(const PadStep& step, const Subject& subject, int64_t wanted, int64_t longest, Draft& draft,
                PadReport& report) {
    Weight& weight = draft.model.weights[subject.index];
    const std::optional<size_t> dimension = dimensionIn(weight, wanted);
    TensorPtr before = subject.nestedData;
    if (dimension) {
        const int64_t length = goalLength(step, unpackedLength(weight, *dimension), longest);
        if (length > unpackedLength(weight, *dimension)) {
            draft.unpack(weight);
            before = before ? before : weight.values;
            padWeight(step, weight, *dimension, length, valueFiller(step, weight, draft));
            // The added components are empty.
            if (subject.lengths && *dimension == 0) {
                draft.warnings.push_back(fmt::format("Dimension 0 of '{}' is its batch, so it gets empty components; "
                                                     "the dimensions of a component count from 1.",
                                                     weight.name));
                padWeight(step, draft.model.weights[*subject.lengths], 0, length, constantFiller(DType::I64, 0));
            }
        }
        report.checkFit(weight, *dimension);
    }
    if (before) {
        report.padded(weight, before, true);
    } else {
        report.leftAlone(weight, dimension ? "are long enough" : fmt::format("have no dimension {}", wanted));
    }
}

void padDimension(const PadStep& step, int64_t wanted, Draft& draft) {
    const Model& model = draft.model;
    const std::vector<Subject> subjects = subjectsOf(step, draft);
    int64_t longest = 0;
    for (const Subject& subject : subjects) {
        if (const auto dimension = dimensionIn(model.weights[subject.index], wanted)) {
            longest = std::max(longest, unpackedLength(model.weights[subject.index], *dimension));
        }
    }
    PadReport report(step, draft);
    for (const Subject& subject : subjects) {
        padSubject(step, subject, wanted, longest, draft, report);
    }
    report.finish();
    if (const auto& padded = report.paddedNames(); !padded.empty() && (model.isAdapter || model.hasConfig())) {
        draft.warnings.push_back(fmt::format("The padded shapes no longer match {}: {}.",
                                             model.isAdapter
                                                 ? "the adapter's config or base, so PEFT will not load them"
                                                 : "config.json, so transformers will not load them until it is edited",
                                             listSome(padded)));
    }
}

} // namespace

PadChoices padChoicesFor(const Model& model) {
    PadChoices choices;
    for (const Weight& weight : model.weights) {
        choices.hasVocabulary =
            choices.hasVocabulary || weight.part.slot == Slot::Tokens || weight.part.slot == Slot::Logits;
        if (!weight.isNested() || weight.encoding->components.empty()) {
            continue;
        }
        if (!choices.ofNested) {
            // The dense tensor's first dimension is the batch.
            const auto ragged = static_cast<int64_t>(raggedDimensionOf(*weight.encoding).value_or(0)) + 1;
            choices.ofNested = PadStep{.dimension = ragged, .goal = Goal::Longest, .value = 0, .densifiesNested = true};
        }
        choices.ofNested->selection.only.push_back(globFor(weight.name));
    }
    return choices;
}

void PadStep::describe(Draft& draft) const {
    if (dimension) {
        padDimension(*this, *dimension, draft);
        return;
    }
    try {
        padVocabulary(*this, draft);
    } catch (const Refusal& reason) {
        const std::string& type = draft.model.modelType;
        failAt(
            draft.model.container.path,
            "Weightscope cannot pad the vocabulary of this {}model, since {}; pad a dimension of the tensors you mean.",
            type.empty() ? "" : fmt::format("'{}' ", type), reason.what());
    }
}

} // namespace ws
