#include "memory/memory_plan.h"

#include "memory/sharding.h"
#include "memory/training_state.h"
#include "model/adapter/adapter.h"
#include "model/config.h"

#include <fmt/ranges.h>

#include <set>

namespace ws {
namespace {

LoadedModel loadedWithSplits(const Model& model, bool isExported) {
    LoadedModel loaded = loadedModelOf(model, isExported);
    assignSplits(loaded);
    return loaded;
}

/// An adapter's folder has no config of its own.
ModelPtr joinedWithConfig(const Model& adapter, const Model& base) {
    Model joined = *withBase(adapter, base);
    joined.container.sideFiles = base.container.sideFiles;
    joined.family = base.family;
    joined.foreignQuantization = base.foreignQuantization;
    return std::make_shared<const Model>(std::move(joined));
}

void castWeights(LoadedModel& loaded, const MemoryRequest& request) {
    if (request.weightType) {
        loaded.castTo(*request.weightType);
    }
    const int64_t bytes = request.training ? request.training->precision.weightBytes : 0;
    if (bytes > 0) {
        const DType narrow = loaded.mainType() == DType::F16 ? DType::F16 : DType::BF16;
        loaded.castTo(bytes == bytesOf(DType::F32) ? DType::F32 : narrow);
    }
}

std::string weightTypesOf(const Model& model, const LoadedModel& loaded) {
    std::set<std::string> types;
    for (const Weight& weight : model.weights) {
        if (weight.isQuantized() && !weight.isDropped) {
            types.insert(weight.typeName());
        }
    }
    for (const LoadedParameter& parameter : loaded.parameters) {
        if (parameter.floatType) {
            types.emplace(elementType(*parameter.floatType).name);
        }
    }
    return listSome({types.begin(), types.end()});
}

void chooseCache(const Model& model, const LoadedModel& loaded, MemoryPlan& plan) {
    constexpr int64_t usualContext = 4096;
    const AttentionShape& attention = plan.attention;
    plan.context = plan.request.context.value_or(attention.ownContext > 0 ? attention.ownContext : usualContext);
    // llama.cpp caches float16 whatever the weights are.
    const DType computed = ggufArchitectureOf(model).empty() ? loaded.mainType() : DType::F16;
    plan.cacheType = plan.request.cacheType.value_or(requireCacheType(computed == DType::F16    ? "f16"
                                                                      : computed == DType::BF16 ? "bf16"
                                                                                                : "f32"));
    if (attention.cache != AttentionShape::Cache::Known) {
        return;
    }
    plan.attention.computeType = computed;
    for (const LayerCache& layer : attention.layers) {
        if (layer.keySize % plan.cacheType.blockValues != 0 || layer.valueSize % plan.cacheType.blockValues != 0) {
            failAt(model.container.path,
                   "its heads of {} do not divide into {}'s blocks of {}; choose another cache type.", layer.keySize,
                   plan.cacheType.name, plan.cacheType.blockValues);
        }
    }
    const CacheShare whole{plan.cacheType, plan.request.batch, 1, 0, std::ssize(attention.layers)};
    plan.wholeCacheBytes = cacheBytes(attention, whole, plan.context);
}

void requireWorkingDegrees(const Model& model, const LoadedModel& loaded, MemoryPlan& plan) {
    if (!model.foreignQuantization.empty() && plan.request.tensorDegree > 1) {
        fail("Tensor parallelism cannot be planned, since the model's quantization ({}) hides its shapes.",
             model.foreignQuantization);
    }
    plan.tensorDegrees = workingTensorDegrees(loaded, plan.attention);
    plan.pipelineDegrees = workingPipelineDegrees(loaded);
    std::vector<std::string> obstacles;
    const auto add = [&](const std::string& obstacle, const std::vector<int64_t>& working) {
        if (!obstacle.empty()) {
            obstacles.push_back(
                working.size() > 1 ? fmt::format("{} These work: {}.", obstacle, fmt::join(working, ", ")) : obstacle);
        }
    };
    add(tensorObstacle(loaded, plan.attention, plan.request.tensorDegree), plan.tensorDegrees);
    add(pipelineObstacle(loaded, plan.request.pipelineDegree), plan.pipelineDegrees);
    if (!obstacles.empty()) {
        throw Error(join(obstacles, " "));
    }
}

void prepareTraining(const Model& model, const TrainingRequest& training, LoadedModel& loaded, MemoryPlan& plan) {
    const auto isPacked = [](const Weight& weight) { return weight.isQuantized() && !weight.isDropped; };
    if (training.lora) {
        plan.lora = addLora(model, *training.lora, loaded);
    } else if (!model.isAdapter &&
               (!model.foreignQuantization.empty() || std::ranges::any_of(model.weights, isPacked))) {
        failAt(model.container.path, "quantized weights have no gradients; plan {}the unquantized model.",
               model.foreignQuantization.empty() ? "a LoRA, or " : "");
    }
    for (size_t index = 0; index < loaded.parameters.size(); ++index) {
        const LoadedParameter& parameter = loaded.parameters[index];
        plan.trainable =
            checkedAdd(plan.trainable, parameter.trains && parameter.owner == index ? parameter.elements() : 0);
    }
}

void fillStages(const LoadedModel& loaded, MemoryPlan& plan) {
    const MemoryRequest& request = plan.request;
    const int64_t layers = loaded.stacks.size() == 1 ? loaded.stacks.begin()->second / request.pipelineDegree : 0;
    plan.stages.resize(static_cast<size_t>(request.pipelineDegree));
    // A tied weight is held once in each stage that uses it.
    std::set<std::pair<int64_t, size_t>> held;
    std::vector<GatheredLayers> gathered(plan.stages.size());
    for (const LoadedParameter& parameter : loaded.parameters) {
        const int64_t stage = stageOf(parameter, loaded, request.pipelineDegree);
        if (!held.emplace(stage, parameter.owner).second) {
            continue;
        }
        const LoadedParameter shard = shardOf(parameter, plan.attention, request.tensorDegree);
        MemoryUse& use = plan.stages[static_cast<size_t>(stage)].rank;
        const TrainingRequest training = request.training.value_or(TrainingRequest());
        const auto share = [&](int64_t bytes, int fromStage) {
            return training.sharding.zeroStage >= fromStage ? dataParallelShare(shard, bytes, training.dataDegree)
                                                            : bytes;
        };
        use.weights = checkedAdd(use.weights, share(shard.bytes, 3));
        if (request.training) {
            use.gradients = checkedAdd(use.gradients, share(gradientBytes(shard), 2));
            use.optimizer = checkedAdd(use.optimizer, share(optimizerBytes(shard, training), 1));
        }
        if (training.sharding.zeroStage == 3 && training.dataDegree > 1) {
            gathered[static_cast<size_t>(stage)].add(shard);
        }
    }
    for (size_t index = 0; index < plan.stages.size(); ++index) {
        PipelineStage& stage = plan.stages[index];
        stage.firstLayer = static_cast<int64_t>(index) * layers;
        stage.layers = layers;
        stage.rank.gathered = gathered[index].peakBytes();
        stage.rank = plan.useAt(index, plan.context);
    }
}

void warnOfOmissions(const MemorySubject& subject, const Model& model, const LoadedModel& loaded, MemoryPlan& plan) {
    if (model.isAdapter && !model.holdsItsBase && !subject.base) {
        plan.warnings.emplace_back("This is an adapter alone; name its base to count that too.");
    } else if (plan.attention.cache == AttentionShape::Cache::Unknown && !plan.request.training) {
        plan.warnings.push_back(fmt::format("The key-value cache is not counted, since {}.", plan.attention.reason));
    } else if (plan.request.training && !plan.countsActivations()) {
        plan.warnings.push_back(fmt::format("Activations are not counted, and can exceed all the rest, since {}.",
                                            plan.activations.reason));
    }
    if (!model.countsAreExact()) {
        plan.warnings.emplace_back(
            "The figures cover only the tensors that are here, which may not be the whole model.");
    }
    if (loaded.bufferBytes > plan.allRanks().weights) {
        plan.warnings.emplace_back("Most of the file is buffers or integers, which are not counted as weights.");
    }
    plan.isLowerBound = !plan.warnings.empty();
    if (plan.growsWithContext() && plan.attention.ownContext > 0 && plan.context > plan.attention.ownContext) {
        plan.warnings.push_back(fmt::format("The context is longer than the {} that the model states.",
                                            countOf(plan.attention.ownContext, "token")));
    }
    if (plan.lora && !plan.lora->unmatched.empty()) {
        plan.warnings.push_back(fmt::format("No module's name ends in {}, which PEFT would pass over in silence.",
                                            listSome(plan.lora->unmatched)));
    }
}

void addNotes(const Model& model, const LoadedModel& loaded, MemoryPlan& plan) {
    const MemoryRequest& request = plan.request;
    const auto addAll = [&](const std::vector<std::string>& notes) {
        plan.notes.insert(plan.notes.end(), notes.begin(), notes.end());
    };
    if (plan.countsCache()) {
        addAll(plan.attention.notes);
        std::vector<int64_t> windows(plan.attention.layers.size());
        std::ranges::transform(plan.attention.layers, windows.begin(), &LayerCache::window);
        const int64_t capped =
            std::ranges::count_if(windows, [&](int64_t window) { return window > 0 && window < plan.context; });
        if (capped > 0) {
            plan.notes.push_back(fmt::format(
                "A sliding window keeps {} in {} of {}. A runtime that ignores it needs more.",
                countOf(std::ranges::max(windows), "token"), capped, countOf(std::ssize(windows), "layer")));
        }
    }
    if (plan.lora) {
        addAll(plan.lora->doubts);
    }
    addAll(plan.activations.notes);
    if (request.training && request.training->sharding.zeroStage > 0 && request.dataDegree() == 1) {
        plan.notes.emplace_back("With one data-parallel rank there is nothing to shard over.");
    }
    addAll(shardingNotes(loaded, plan.attention, request.tensorDegree));
    if (request.pipelineDegree > 1 && std::ranges::any_of(loaded.parameters, [&](const LoadedParameter& parameter) {
            return stageOf(parameter, loaded, request.pipelineDegree) !=
                   stageOf(loaded.parameters[parameter.owner], loaded, request.pipelineDegree);
        })) {
        plan.notes.emplace_back("The head is tied to the embedding, so the first and last stages each hold a copy.");
    }
    if (std::ranges::any_of(loaded.parameters, &LoadedParameter::isExpert)) {
        plan.notes.emplace_back("All experts are in memory, though a token uses only some.");
    }
    const Json config = readConfig(model);
    const std::string stated = asText(member(config, config.contains("dtype") ? "dtype" : "torch_dtype"));
    const ElementType* type = findElementType(&ElementType::name, stated);
    const bool isCast = request.weightType || (request.training && request.training->precision.weightBytes > 0);
    if (type != nullptr && !isCast && type->bytes != bytesOf(loaded.mainType()) && ggufArchitectureOf(model).empty()) {
        plan.notes.push_back(fmt::format("The weights count as stored, in {}, but transformers loads the config's {}.",
                                         elementType(loaded.mainType()).name, stated));
    }
}

std::vector<std::string> omissionsOf(const LoadedModel& loaded, const MemoryPlan& plan) {
    std::vector<std::string> omissions{plan.request.training ? "the optimizer step's temporary tensors"
                                                             : "activations and logits, which grow with the prompt",
                                       "the runtime's own memory and fragmentation", "what other programs hold"};
    if (plan.ranks() > 1) {
        omissions.emplace_back("buffers for communication");
    }
    if (loaded.bufferBytes > 0) {
        omissions.push_back(formatBytes(loaded.bufferBytes) + " of buffers in the file");
    }
    return omissions;
}

std::string batchText(const MemoryPlan& plan) {
    return (plan.request.batch > 1 ? formatCount(plan.request.batch) + " × " : "") + countOf(plan.context, "token");
}

std::string describeTrainingPart(const MemoryPlan& plan, const TrainingRequest& training, const MemoryPart& part) {
    if (part.bytes == &MemoryUse::gradients) {
        return countOf(plan.trainable, "parameter") + (plan.ranks() > 1 ? " in all" : "");
    }
    if (part.bytes == &MemoryUse::optimizer) {
        const bool hasMaster = training.precision.keepsMasterCopy && !plan.lora;
        return fmt::format("{}{}", training.optimizer.label, hasMaster ? ", with a master copy" : "");
    }
    if (part.bytes == &MemoryUse::activations) {
        return !plan.countsActivations() ? "not counted"
                                         : fmt::format("{}, {} attention{}", batchText(plan),
                                                       plan.activations.attendsEagerly ? "eager" : "fused",
                                                       training.checkpoints ? ", checkpointed" : "");
    }
    return part.bytes == &MemoryUse::gathered && plan.fullestRank().gathered > 0
               ? "two layers, the embedding and the head"
               : "";
}

} // namespace

int64_t MemoryUse::total() const {
    return checkedAdd(checkedAdd(weights, cache),
                      checkedAdd(checkedAdd(gradients, optimizer), checkedAdd(activations, gathered)));
}

std::string PipelineStage::layerRange() const {
    return layers == 1 ? std::to_string(firstLayer) : fmt::format("{}–{}", firstLayer, firstLayer + layers - 1);
}

bool MemoryPlan::isUncounted(const MemoryPart& part) const {
    return request.training ? part.bytes == &MemoryUse::activations && !countsActivations()
                            : part.bytes == &MemoryUse::cache && attention.cache == AttentionShape::Cache::Unknown;
}

const MemoryUse& MemoryPlan::fullestRank() const {
    return std::ranges::max_element(stages, {}, [](const PipelineStage& stage) { return stage.rank.total(); })->rank;
}

MemoryUse MemoryPlan::allRanks() const {
    MemoryUse sum;
    for (const PipelineStage& stage : stages) {
        for (const MemoryPart& part : memoryParts) {
            sum.*part.bytes = checkedAdd(sum.*part.bytes, checkedMul(stage.rank.*part.bytes, ranksOfStage()));
        }
    }
    return sum;
}

MemoryUse MemoryPlan::useAt(size_t stage, int64_t tokens) const {
    MemoryUse use = stages[stage].rank;
    if (countsCache()) {
        const CacheShare share{cacheType, request.batch, request.tensorDegree, stages[stage].firstLayer,
                               std::ssize(attention.layers) / request.pipelineDegree};
        use.cache = cacheBytes(attention, share, tokens);
    } else if (request.training && countsActivations()) {
        use.activations = activations.stages[stage].peak(request.batch, tokens, request.training->checkpoints);
    }
    return use;
}

int64_t MemoryPlan::savedActivations() const {
    const auto fullest =
        std::ranges::max_element(stages, {}, [](const PipelineStage& stage) { return stage.rank.total(); });
    return request.training && countsActivations()
               ? activations.stages[static_cast<size_t>(fullest - stages.begin())].saved(request.batch, context,
                                                                                         request.training->checkpoints)
               : 0;
}

std::string MemoryPlan::caveat() const {
    return fmt::format("This is an estimate. It leaves out {}.", join(leavesOut, "; "));
}

std::string MemoryPlan::describe(const MemoryPart& part) const {
    if (part.bytes == &MemoryUse::weights) {
        return weightTypes.empty() ? "as stored" : weightTypes;
    }
    if (request.training) {
        return describeTrainingPart(*this, *request.training, part);
    }
    if (part.bytes != &MemoryUse::cache) {
        return {};
    }
    if (!countsCache()) {
        return attention.cache == AttentionShape::Cache::None ? "it generates nothing" : "not counted";
    }
    return fmt::format("{} in {}", batchText(*this), cacheType.name);
}

MemoryPlan planMemory(const MemorySubject& subject, const MemoryRequest& request) {
    request.validate();
    const ModelPtr joined = subject.base ? joinedWithConfig(*subject.model, *subject.base) : subject.model;
    const Model& whole = *joined;
    const Model& described = subject.base ? *subject.base : whole;
    LoadedModel loaded = loadedWithSplits(whole, subject.isExported);
    MemoryPlan plan{request};
    plan.attention =
        subject.base ? attentionOf(described, loadedWithSplits(described, false)) : attentionOf(whole, loaded);
    requireWorkingDegrees(whole, loaded, plan);
    castWeights(loaded, request);
    chooseCache(described, loaded, plan);
    if (request.training) {
        prepareTraining(whole, *request.training, loaded, plan);
        plan.activations = activationsOf(described, loaded, plan.attention, request);
        plan.context = plan.activations.fixedTokens > 0 ? plan.activations.fixedTokens : plan.context;
    }
    plan.weightTypes = weightTypesOf(whole, loaded);
    fillStages(loaded, plan);
    plan.allRanks().total(); // A sum that overflows must fail here, and not where the plan is shown.
    warnOfOmissions(subject, whole, loaded, plan);
    addNotes(whole, loaded, plan);
    plan.leavesOut = omissionsOf(loaded, plan);
    return plan;
}

} // namespace ws
