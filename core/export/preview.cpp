#include "export/preview.h"

#include "base/text.h"
#include "edit/prune/pruner.h"
#include "export/pass.h"

#include <set>

namespace ws {
namespace {

Key changeKey(const Weight& weight) {
    return makeKey("change", weight.values->key(), weight.reference->key());
}

bool isEditedAt(const Model& source, const Model& edited, size_t index) {
    const Weight& weight = edited.weights[index];
    return index < source.weights.size() ? isEdited(weight, source.weights[index])
                                         : weight.values->key() != weight.translatedKey;
}

std::optional<Change> changeWithoutScan(Job& job, const Weight& weight) {
    if (const auto cached = job.cache().find<Change>(changeKey(weight))) {
        return *cached;
    }
    const auto* pruned = dynamic_cast<const PrunedTensor*>(weight.values.get());
    const bool isOneStep = pruned != nullptr && pruned->source().key() == weight.reference->key();
    return isOneStep ? pruned->pruner().knownChange(job, pruned->source()) : std::nullopt;
}

} // namespace

Outcome previewExport(Job& job, const Model& source, const Model& edited, Coverage coverage) {
    std::vector<std::optional<Change>> changes(edited.weights.size());
    std::vector<size_t> toScan;
    for (size_t index = 0; index < changes.size(); ++index) {
        job.beginStage("Preparing", std::ssize(changes));
        job.advance(static_cast<int64_t>(index));
        if (!edited.weights[index].isDropped &&
            (coverage == Coverage::AllWeights || isEditedAt(source, edited, index))) {
            changes[index] = changeWithoutScan(job, edited.weights[index]);
            if (!changes[index]) {
                toScan.push_back(index);
            }
        }
    }
    const std::vector<Change> scanned = computeWeights(job, edited, toScan, nullptr);
    for (size_t slot = 0; slot < toScan.size(); ++slot) {
        changes[toScan[slot]] = *job.cache().store(changeKey(edited.weights[toScan[slot]]), scanned[slot]);
    }
    return summarize(source, edited, changes);
}

Change previewWeight(Job& job, const Model& edited, size_t index) {
    const Weight& weight = edited.weights[index];
    const std::optional<Change> known = changeWithoutScan(job, weight);
    return known ? *known
                 : *job.cache().store(changeKey(weight), computeWeights(job, edited, {index}, nullptr).front());
}

std::vector<std::optional<Change>> changesIn(const Model& listing, const Model& source, const Outcome& outcome) {
    std::map<std::string_view, std::optional<Change>> changeOf;
    for (size_t index = 0; index < source.weights.size(); ++index) {
        if (outcome.weights[index].edited) {
            changeOf.emplace(source.weights[index].id, outcome.weights[index].change);
        }
    }
    std::vector<std::optional<Change>> changes(listing.weights.size());
    std::ranges::transform(listing.weights, changes.begin(), [&](const Weight& weight) {
        const auto found = changeOf.find(weight.id);
        return found != changeOf.end() ? found->second : std::nullopt;
    });
    return changes;
}

Outcome summarize(const Model& source, const Model& edited, const std::vector<std::optional<Change>>& changes) {
    Outcome outcome;
    std::vector<std::string> overflowing;
    std::vector<std::string> filled;
    std::set<std::string> typesWithoutZero;
    for (size_t index = 0; index < changes.size(); ++index) {
        const Weight& weight = edited.weights[index];
        const Outcome::Entry entry{!weight.isDropped && isEditedAt(source, edited, index), changes[index]};
        outcome.weights.push_back(entry);
        if (weight.values->key() != weight.reference->key() && entry.change && weight.tiedTo.empty() &&
            !weight.isDropped) {
            outcome.alteredTotal += *entry.change;
            ++outcome.alteredCount;
            if (entry.change->overflowed > 0) {
                overflowing.push_back(weight.name);
            }
            // Any tensor has a few zeros by chance.
            if (entry.change->lostZeros > entry.change->elements / 100) {
                filled.push_back(weight.name);
                typesWithoutZero.insert(weight.writtenTypeName());
            }
        }
    }
    if (!overflowing.empty()) {
        failAt(source.container.path,
               "{} would overflow the new type and become infinite, in {}; use a type with a wider range, such as "
               "bf16 or f32.",
               countOf(outcome.alteredTotal.overflowed, "value"), listSome(overflowing));
    }
    if (!filled.empty()) {
        outcome.warnings.push_back(
            fmt::format("There is no exact zero among the levels of {}, so {} become small values, in {}; a type "
                        "without an offset, such as Q4_0, Q6_K or Q8_0, keeps them.",
                        listSome({typesWithoutZero.begin(), typesWithoutZero.end()}),
                        countOf(outcome.alteredTotal.lostZeros, "zero"), listSome(filled)));
    }
    return outcome;
}

} // namespace ws
