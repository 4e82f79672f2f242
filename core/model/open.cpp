#include "formats/open.h"

#include "formats/meta.h"
#include "formats/stores/stores.h"
#include "model/adapter/adapter.h"
#include "model/classify.h"
#include "model/components.h"
#include "model/config.h"
#include "model/packed/schemes.h"
#include "model/parts.h"
#include "model/rank_share.h"
#include "model/ties.h"
#include "model/translation/translation.h"

#include <set>

namespace ws {
namespace {

/// These are kept as they were on opening, since roles, ties and counts depend on them.
void keepConfigs(Container& container) {
    for (const char* name : {configFileName, adapterConfigFileName, metaParamsFileName}) {
        if (const auto side = container.sideFiles.find(name); side != container.sideFiles.end()) {
            side->second.text = readTextFile(side->second.source);
        }
    }
}

/// Sorts positions, since a weight is slow to move.
void sortByName(const Job& job, std::vector<Weight>& weights) {
    std::vector<std::pair<std::string_view, size_t>> order;
    order.reserve(weights.size());
    for (const Weight& weight : weights) {
        order.emplace_back(weight.name, order.size());
    }
    // A merge sort, since files list their tensors in long runs that are in order already.
    const auto name = &decltype(order)::value_type::first;
    // A short list is not worth waiting for threads that other jobs may hold.
    const bool isLong = order.size() > 20'000;
    const auto middle = order.begin() + std::ssize(order) / (isLong ? 2 : 1);
    job.forEach(isLong ? 2 : 1, [&](int64_t half) {
        std::ranges::stable_sort(half == 0 ? order.begin() : middle, half == 0 ? middle : order.end(), naturalLess,
                                 name);
    });
    std::ranges::inplace_merge(order, middle, naturalLess, name);
    std::vector<Weight> sorted;
    sorted.reserve(weights.size());
    for (const auto& entry : order) {
        sorted.push_back(std::move(weights[entry.second]));
    }
    weights = std::move(sorted);
}

void warnOfUndecoded(Model& model) {
    std::vector<std::string> names;
    std::set<std::string> types;
    for (const Weight& weight : model.weights) {
        if (!weight.packing && !weight.values->whyUnreadable().empty()) {
            names.push_back(weight.name);
            types.insert(weight.typeName());
        }
    }
    if (!names.empty()) {
        model.container.warnings.push_back(
            fmt::format("The values of {} ({}) are not decoded, only listed and counted: {}.",
                        countOf(std::ssize(names), "tensor"), listSome({types.begin(), types.end()}), listSome(names)));
    }
}

/// So that a total which does not fit fails here, with the file's name, and nowhere later.
void requireSummable(const Model& model) {
    int64_t sum = 0;
    for (const Weight& weight : model.weights) {
        sum = checkedAdd(sum, checkedAdd(weight.values->bytes(), weight.storedBytes()));
    }
}

Model modelOf(Job& job, Checkpoint checkpoint) {
    Model model;
    model.container = std::move(checkpoint.container);
    keepConfigs(model.container);
    assembleWeights(job, std::move(checkpoint.tensors), model);
    if (model.weights.empty() && model.container.properties.empty()) {
        failAt(model.container.path, "it holds no tensors{}; open a file with a model's weights.",
               model.container.warnings.empty() ? "" : " (" + join(model.container.warnings, " ") + ")");
    }
    sortByName(job, model.weights);
    const Json config = readConfig(model);
    identifyArchitecture(model, config);
    refineRoles(model, config);
    markTies(job, model);
    identifyAdapter(job, model);
    prepareTranslation(job, model);
    noteShareOfRank(model);
    assignParts(model);
    warnOfUndecoded(model);
    requireSummable(model);
    return model;
}

} // namespace

ModelPtr openModel(Job& job, const fs::path& path, OnDamage onDamage) {
    try {
        const auto open = [&](const fs::path& place) { return modelOf(job, openCheckpoint(job, place, onDamage)); };
        const fs::path place = locateModel(path);
        std::optional<Model> pipeline = emptyPipelineAt(place);
        Model model = pipeline ? std::move(*pipeline) : open(place);
        addComponents(model, open);
        if (!model.container.components.empty()) {
            sortByName(job, model.weights);
            requireSummable(model);
        }
        return std::make_shared<const Model>(std::move(model));
    } catch (const SizeOverflow&) {
        failDamaged(path, "a size in it does not fit in 64 bits");
    }
}

} // namespace ws
