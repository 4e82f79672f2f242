#include "analysis/compare/comparison.h"

#include "analysis/compare/alignment.h"
#include "analysis/compare/matching.h"
#include "analysis/statistics/measure.h"
#include "analysis/statistics/reading.h"
#include "model/adapter/lora.h"
#include "model/config.h"
#include "model/translation/translation.h"
#include "tensor/layout.h"

#include <numeric>
#include <set>

namespace ws {
namespace {

using Status = TensorChange::Status;

void applyAdapter(Job& job, Comparison& comparison) {
    const auto isBare = [](const ModelPtr& model) { return model->isAdapter && !model->holdsItsBase; };
    if (isBare(comparison.before) == isBare(comparison.after)) {
        return;
    }
    if (isBare(comparison.before)) {
        std::swap(comparison.before, comparison.after);
    }
    comparison.appliesAdapter = true;
    comparison.after = withAdapterMerged(job, *comparison.after, *comparison.before);
    comparison.notes.emplace_back("The adapter is applied to the model, so a module's difference is its scaled B × A.");
    for (const std::string& warning : comparison.after->container.warnings) {
        if (std::ranges::count(comparison.before->container.warnings, warning) == 0) {
            comparison.notes.push_back(warning);
        }
    }
}

/// GGUF and Meta's format have names and row orders of their own.
void translateToMatch(Comparison& comparison) {
    const auto isInOwnLayout = [](const ModelPtr& model) { return model->find("blk.0.attn_norm.weight") != nullptr; };
    const auto isInMetas = [](const ModelPtr& model) { return model->find("layers.0.attention.wq.weight") != nullptr; };
    if (isInOwnLayout(comparison.before) == isInOwnLayout(comparison.after) &&
        isInMetas(comparison.before) == isInMetas(comparison.after)) {
        return;
    }
    for (ModelPtr* side : {&comparison.before, &comparison.after}) {
        const std::shared_ptr<const Translation> translation = (*side)->translation;
        const std::string file = (*side)->container.path.filename().string();
        if (translation && !translation->refusal.empty()) {
            comparison.notes.push_back(fmt::format("{} keeps its own names, since {}.", file, translation->refusal));
        } else if (translation) {
            Model translated = **side;
            translate(translated);
            std::erase_if(translated.weights, [](const Weight& weight) { return weight.isDropped; });
            std::ranges::sort(translated.weights, naturalLess, &Weight::name);
            *side = std::make_shared<const Model>(std::move(translated));
            comparison.notes.push_back(fmt::format("{} is compared under transformers' names and row order.", file));
        }
    }
}

/// What loading `model` would put in the place of `weight`, which its file leaves out as tied.
const Weight* standInFor(const Weight& weight, const Model& model) {
    if (lastPart(weight.name) != "weight" ||
        !(isLanguageHeadName(weight.name) ? configTiesHead(model).value_or(!weight.tiedTo.empty())
                                          : isTokenEmbeddingName(weight.name) && !weight.tiedTo.empty())) {
        return nullptr;
    }
    // If the config does not tie the head, a missing one is matched only where a tie is the sole explanation.
    const bool mayBeTied = !weight.tiedTo.empty() || isCausalLanguageModel(readConfig(model));
    const auto embedding = std::ranges::find_if(model.weights, [&](const Weight& other) {
        return other.role == Role::Embedding && isTokenEmbeddingName(other.name) &&
               other.values->shape() == weight.values->shape();
    });
    return mayBeTied && embedding != model.weights.end() ? &*embedding : nullptr;
}

std::vector<TensorChange> pairUp(const Model& before, const Model& after) {
    const auto matches = matchWeights(before, after);
    std::vector<bool> isContinued(before.weights.size());
    std::vector<TensorChange> pairs;
    const auto addUnmatched = [&](const Weight* old, const Weight* now, const Weight& own) {
        const bool hasBoth = old != nullptr && now != nullptr;
        pairs.push_back({.name = own.name,
                         .status = hasBoth          ? Status::Same
                                   : old != nullptr ? Status::Removed
                                                    : Status::Added,
                         .before = old,
                         .after = now,
                         .remark = hasBoth ? "one side ties it to the embedding" : ""});
    };
    for (size_t index = 0; index < matches.size(); ++index) {
        const Weight& weight = after.weights[index];
        if (const std::optional<size_t> match = matches[index]) {
            isContinued[*match] = true;
            pairs.push_back({weight.name, Status::Same, &before.weights[*match], &weight});
        } else {
            addUnmatched(standInFor(weight, before), &weight, weight);
        }
    }
    for (size_t index = 0; index < isContinued.size(); ++index) {
        if (const Weight& weight = before.weights[index]; !isContinued[index]) {
            addUnmatched(&weight, standInFor(weight, after), weight);
        }
    }
    return pairs;
}

/// Gives both sides one layout, and detects a tensor whose shape changed.
void align(TensorChange& change) {
    const Weight& before = *change.before;
    const Weight& after = *change.after;
    // A packed Conv1D weight is the transpose of the unpacked one, whose file may not say what it is.
    const auto facing = [](const Weight& weight, const Weight& other) {
        const bool turns = other.packing && other.conv1d && !weight.packing && weight.values->shape().size() == 2;
        return turns ? transposed(weight.values) : weight.values;
    };
    change.beforeValues = facing(before, after);
    change.afterValues = facing(after, before);
    const Shape old = change.beforeValues->shape();
    const Shape now = change.afterValues->shape();
    const bool nestAlike = before.isNested() == after.isNested() &&
                           (!before.isNested() || before.encoding->components == after.encoding->components);
    if (old == now && nestAlike) {
        return;
    }
    change.status = Status::Reshaped;
    const auto hasValues = [](const Weight& weight) {
        return weight.values->elements() > 0 && weight.values->whyUnreadable().empty();
    };
    if (!nestAlike || old.size() != now.size() || !hasValues(before) || !hasValues(after)) {
        change.beforeValues = change.afterValues = nullptr;
    } else {
        change.remark = "the values do not tell which indices both have";
    }
}

void alignAll(Job& job, std::vector<TensorChange>& tensors) {
    std::vector<TensorChange*> resized;
    for (TensorChange& change : tensors) {
        if (change.before != nullptr && change.after != nullptr) {
            align(change);
        }
        if (change.status == Status::Reshaped && change.beforeValues) {
            resized.push_back(&change);
        }
    }
    alignReshaped(job, resized);
}

/// Removing a layer or an expert renumbers those after it, which then meet another's values under their name.
void noteRenumbering(Comparison& comparison) {
    std::set<std::string> recounted;
    for (const TensorChange& change : comparison.tensors) {
        if (change.status == Status::Added || change.status == Status::Removed) {
            recounted.insert(withoutNumbers(change.name));
        }
    }
    const int64_t unrelated = std::ranges::count_if(comparison.tensors, [&](const TensorChange& change) {
        return change.difference && change.difference->cosine().value_or(1) < 0.5 &&
               recounted.contains(withoutNumbers(change.name));
    });
    if (unrelated > 0) {
        comparison.notes.push_back(fmt::format(
            "The two have different numbers of layers or experts, which are paired by their numbers. If some "
            "were renumbered, that explains the large change in {}.",
            countOf(unrelated, "tensor")));
    }
}

bool areStoredAlike(Job& job, const Weight& before, const Weight& after) {
    const auto partsOf = [](const Weight& weight) {
        return weight.packing    ? weight.packing->parts
               : weight.encoding ? weight.encoding->parts
                                 : std::vector<StoredTensor>();
    };
    const auto areEqual = [&](const StoredTensor& a, const StoredTensor& b) {
        return a.values->shape() == b.values->shape() && a.values->whyUnreadable().empty() &&
               b.values->whyUnreadable().empty() && differenceOf(job, *a.values, *b.values).unequal == 0;
    };
    return before.typeName() == after.typeName() && !partsOf(before).empty() &&
           std::ranges::equal(partsOf(before), partsOf(after), areEqual);
}

void measure(Job& job, TensorChange& change) {
    if (change.before == nullptr || change.after == nullptr) {
        return;
    }
    const bool isDecoded =
        change.before->values->whyUnreadable().empty() && change.after->values->whyUnreadable().empty();
    bool isSame = false;
    if (!isDecoded) {
        change.beforeValues = change.afterValues = nullptr;
        isSame = areStoredAlike(job, *change.before, *change.after);
        change.remark = isSame ? "not decoded, but stored alike" : "not decoded, and not known to be stored alike";
    } else if (change.beforeValues) {
        const bool isUntouched = change.beforeValues->key() == change.afterValues->key();
        const Difference difference =
            isUntouched ? Difference() : differenceOf(job, *change.beforeValues, *change.afterValues);
        change.difference = difference;
        isSame = difference.unequal == 0;
        if (difference.nonFinite > 0) {
            change.remark = fmt::format("NaN or Inf differ in {}", countOf(difference.nonFinite, "place"));
        } else if (change.status == Status::Reshaped) {
            change.remark = isSame ? "the part that both have is the same" : "measured on the part that both have";
        } else if (!isSame && difference.squaredBefore == 0) {
            change.remark = "it was all zero";
        }
    }
    change.status = change.status == Status::Same && !isSame ? Status::Changed : change.status;
}

Difference totalOf(const std::vector<TensorChange>& tensors) {
    std::set<std::pair<std::string_view, std::string_view>> counted;
    Difference total;
    for (const TensorChange& change : tensors) {
        if (change.status == Status::Changed && change.difference && isParameter(change.after->role) &&
            counted.emplace(change.before->ownerId(), change.after->ownerId()).second) {
            total += *change.difference; // NOLINT(bugprone-unchecked-optional-access)
        }
    }
    return total;
}

} // namespace

std::string_view statusName(Status status) {
    return std::array{"changed", "reshaped", "added", "removed", "same"}[static_cast<size_t>(status)];
}

std::array<std::string, 4> TensorChange::figures() const {
    if (!difference || !difference->isMeasured()) {
        return {};
    }
    const std::optional<double> cosine = difference->unequal == 0 ? 1 : difference->cosine();
    return {formatMeasure(difference->relative(), MeasureInfo::Unit::Share), fmt::format("{:.4g}", difference->largest),
            fmt::format("{:.4g}", difference->rmse()), cosine ? fmt::format("{:.6f}", *cosine) : ""};
}

std::string TensorChange::details() const {
    if (before == nullptr || after == nullptr) {
        return formatShape(latest().values->shape());
    }
    std::vector<std::string> parts{
        status == Status::Reshaped ? formatShape(before->values->shape()) + " → " + formatShape(after->values->shape())
                                   : "",
        before->typeName() != after->typeName() ? before->typeName() + " → " + after->typeName() : "", remark};
    std::erase(parts, "");
    return join(parts, "; ");
}

int64_t Comparison::count(Status status) const {
    return std::ranges::count(tensors, status, &TensorChange::status);
}

std::string Comparison::summary() const {
    if (isSame()) {
        return tensors.size() == 1 ? "Nothing changed: the tensor has the same values."
                                   : fmt::format("Nothing changed: all {} have the same values.",
                                                 countOf(std::ssize(tensors), "tensor"));
    }
    std::vector<std::string> counts;
    for (const Status status : {Status::Changed, Status::Reshaped, Status::Added, Status::Removed, Status::Same}) {
        if (const int64_t found = count(status); found > 0) {
            counts.push_back(fmt::format("{} {}", counts.empty() ? countOf(found, "tensor") : formatCount(found),
                                         statusName(status)));
        }
    }
    std::string text = join(counts, ", ") + ".";
    if (count(Status::Added) + count(Status::Removed) == std::ssize(tensors)) {
        text += " The two have no name in common.";
    }
    if (total.squaredDifferences > 0) {
        text += fmt::format(" The changed parameters moved by {} of their norm, with an RMSE of {:.4g}.",
                            formatMeasure(total.relative(), MeasureInfo::Unit::Share), total.rmse());
    }
    return text +
           (total.nonFinite > 0 ? fmt::format(" NaN or Inf differ in {}.", countOf(total.nonFinite, "place")) : "");
}

Comparison compareModels(Job& job, ModelPtr before, ModelPtr after) {
    Comparison comparison{std::move(before), std::move(after), {}, {}, {}};
    applyAdapter(job, comparison);
    translateToMatch(comparison);
    std::vector<TensorChange>& tensors = comparison.tensors = pairUp(*comparison.before, *comparison.after);
    alignAll(job, tensors);
    std::vector<int64_t> sizes(tensors.size());
    std::ranges::transform(tensors, sizes.begin(), [](const TensorChange& change) {
        return change.before != nullptr && change.after != nullptr ? change.after->values->elements() : 0;
    });
    job.beginStage("Comparing", std::accumulate(sizes.begin(), sizes.end(), int64_t{0}));
    forEachTensor(job, sizes, [&](size_t index) { measure(job, tensors[index]); });
    comparison.total = totalOf(tensors);
    noteRenumbering(comparison);
    std::ranges::stable_sort(tensors, {}, [](const TensorChange& change) {
        const Difference difference = change.difference.value_or(Difference());
        return std::tuple(change.status, -difference.nonFinite, -difference.relative());
    });
    return comparison;
}

} // namespace ws
