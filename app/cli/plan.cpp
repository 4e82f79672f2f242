#include "command.h"
#include "output.h"

#include "edit/steps.h"
#include "memory/fit.h"
#include "memory/variants.h"

namespace ws::cli {
namespace {

std::optional<TrainingRequest> trainingOf(const Arguments& arguments) {
    const bool hasLora = arguments.has("--lora-rank") || arguments.has("--lora-targets");
    if (!hasLora && std::ranges::none_of(std::array{"--train", "--optimizer", "--precision", "--checkpointing",
                                                    "--attention", "--dp", "--sharding"},
                                         [&](const char* option) { return arguments.has(option); })) {
        return std::nullopt;
    }
    TrainingRequest training{requireOptimizer(arguments.text("--optimizer", "adamw")),
                             requirePrecision(arguments.text("--precision", "stored"))};
    training.checkpoints = arguments.has("--checkpointing");
    training.dataDegree = arguments.integer("--dp").value_or(1);
    training.sharding = requireSharding(arguments.text("--sharding", "none"));
    if (arguments.has("--attention")) {
        const std::string attention = arguments.text("--attention");
        if (!isOneOf(attention, {"sdpa", "eager"})) {
            fail<UsageError>("There is no attention '{}'; choose sdpa, which also stands for FlashAttention, or eager.",
                             attention);
        }
        training.attendsEagerly = attention == "eager";
    }
    if (hasLora) {
        training.lora = LoraRequest{arguments.integer("--lora-rank").value_or(LoraRequest().rank),
                                    parseLoraTargets(arguments.text("--lora-targets"))};
    }
    return training;
}

MemoryRequest requestOf(const Arguments& arguments) {
    MemoryRequest request{.context = arguments.integer("--context"),
                          .batch = arguments.integer("--batch").value_or(1),
                          .tensorDegree = arguments.integer("--tp").value_or(1),
                          .pipelineDegree = arguments.integer("--pp").value_or(1),
                          .training = trainingOf(arguments)};
    if (arguments.has("--cache-type")) {
        request.cacheType = requireCacheType(arguments.text("--cache-type"));
    }
    if (arguments.has("--dtype")) {
        request.weightType = CastStep::parseType(arguments.text("--dtype"));
    }
    request.validate();
    return request;
}

Json useJson(const MemoryPlan& plan, const MemoryUse& use) {
    Json parts;
    for (const MemoryPart& part : memoryParts) {
        if (plan.request.training || (part.bytes != &MemoryUse::activations && part.bytes != &MemoryUse::gathered)) {
            parts[part.key] = plan.isUncounted(part) ? Json() : Json(use.*part.bytes);
        }
    }
    parts["total"] = use.total();
    return parts;
}

Json cacheJson(const MemoryPlan& plan) {
    const AttentionShape& attention = plan.attention;
    if (attention.cache != AttentionShape::Cache::Known) {
        return {{"bytes", attention.cache == AttentionShape::Cache::None ? Json(0) : Json()},
                {"reason", attention.reason}};
    }
    return {{"bytes", plan.wholeCacheBytes},
            {"context", plan.context},
            {"batch", plan.request.batch},
            {"type", plan.cacheType.name},
            {"layers", attention.layers.size()},
            {"key_value_heads", attention.keyValueHeads},
            {"head_size", std::ranges::max(attention.layers, {}, &LayerCache::keySize).keySize}};
}

Json reportJson(const MemoryPlan& plan, const std::vector<PlanVariant>& savings, const std::vector<DeviceFit>& fits) {
    Json report{{"estimate", true},
                {"lower_bound", plan.isLowerBound},
                {"per_rank", useJson(plan, plan.fullestRank())},
                {"all_ranks", useJson(plan, plan.allRanks())},
                {"cache", cacheJson(plan)},
                {"training", nullptr},
                {"lora", nullptr},
                {"tp", plan.request.tensorDegree},
                {"pp", plan.request.pipelineDegree},
                {"working_tp", plan.tensorDegrees},
                {"working_pp", plan.pipelineDegrees}};
    if (const auto& training = plan.request.training) {
        report["training"] = {{"optimizer", training->optimizer.name},
                              {"precision", training->precision.name},
                              {"trainable", plan.trainable},
                              {"context", plan.context},
                              {"batch", plan.request.batch},
                              {"checkpointing", training->checkpoints},
                              {"attention", plan.activations.attendsEagerly ? "eager" : "sdpa"},
                              {"saved_activations", plan.countsActivations() ? Json(plan.savedActivations()) : Json()},
                              {"dp", training->dataDegree},
                              {"sharding", training->sharding.name},
                              {"alternatives", Json::array()}};
        for (const PlanVariant& variant : savings) {
            report["training"]["alternatives"].push_back(
                {{"name", variant.label}, {"per_rank", useJson(plan, variant.rank)}});
        }
    }
    if (const auto& lora = plan.lora) {
        report["lora"] = {{"rank", lora->rank},           {"targets", lora->targets}, {"modules", lora->modules},
                          {"trainable", lora->trainable}, {"total", lora->total},     {"line", lora->peftLine()},
                          {"exact", lora->doubts.empty()}};
    }
    for (const PipelineStage& stage : plan.stages) {
        report["stages"].push_back(
            {{"first_layer", stage.firstLayer}, {"layers", stage.layers}, {"per_rank", useJson(plan, stage.rank)}});
    }
    for (const DeviceFit& fit : fits) {
        report["devices"].push_back({{"name", fit.device.name},
                                     {"memory", fit.device.bytes},
                                     {"needed", fit.use.total()},
                                     {"verdict", fit.verdictName()},
                                     {"longest_context", fit.longestContext ? Json(*fit.longestContext) : Json()}});
    }
    report["notes"] = plan.notes;
    report["leaves_out"] = plan.leavesOut;
    return report;
}

std::string partsText(const MemoryPlan& plan) {
    Table table("lrl", {plan.ranks() > 1 ? "On the fullest rank" : "Part", "Estimate", ""});
    const MemoryUse& use = plan.fullestRank();
    for (const MemoryPart& part : memoryParts) {
        if (const std::string detail = plan.describe(part); !detail.empty()) {
            table.addRow({part.label, plan.isUncounted(part) ? "?" : formatBytes(use.*part.bytes), detail});
        }
    }
    table.addRow(
        {plan.isLowerBound ? "At least" : "Total", formatBytes(use.total()),
         plan.ranks() > 1 ? fmt::format("{} over {} ranks", formatBytes(plan.allRanks().total()), plan.ranks()) : ""});
    return table.text();
}

std::string stagesText(const MemoryPlan& plan) {
    Table table("llrr", {"Stage", "Layers", "Weights", "Each rank"});
    int64_t number = 0;
    for (const PipelineStage& stage : plan.stages) {
        table.addRow({std::to_string(number++), stage.layerRange(), formatBytes(stage.rank.weights),
                      formatBytes(stage.rank.total())});
    }
    return table.text();
}

std::string reportText(const MemoryPlan& plan, const std::vector<PlanVariant>& savings,
                       const std::vector<DeviceFit>& fits) {
    std::vector<std::string> blocks;
    if (plan.lora) {
        blocks.push_back(printable(plan.lora->summary()) + "\n" + plan.lora->peftLine() + "\n");
    }
    blocks.push_back(partsText(plan));
    if (plan.stages.size() > 1) {
        blocks.push_back(stagesText(plan));
    }
    if (!savings.empty()) {
        Table others("lrrl", {"Choice", "Activations", "Each rank", ""});
        for (const PlanVariant& variant : savings) {
            others.addRow({variant.label, plan.countsActivations() ? formatBytes(variant.rank.activations) : "?",
                           formatBytes(variant.rank.total()), variant.isChosen ? "as planned" : ""});
        }
        blocks.push_back(others.text());
    }
    Table devices("lrrll", {"Device", "Memory", "Needed", "Verdict", ""});
    for (const DeviceFit& fit : fits) {
        devices.addRow({fit.device.name, formatBytes(fit.device.bytes), formatBytes(fit.use.total()),
                        std::string(fit.headline()), fit.margin()});
    }
    blocks.push_back(devices.text());
    std::string remarks;
    for (const std::string& note : plan.notes) {
        remarks += printable(note) + "\n";
    }
    blocks.push_back(remarks + plan.caveat() + "\n");
    return join(blocks, "\n");
}

void plan(Job& job, const Arguments& arguments) {
    const MemoryRequest request = requestOf(arguments);
    std::vector<MemoryDevice> devices;
    constexpr int64_t gibibyte = int64_t{1} << 30;
    if (const std::optional<int64_t> bytes = arguments.bytes("--memory", gibibyte, Kilo::Binary)) {
        devices.push_back(supposedDevice(static_cast<double>(*bytes) / gibibyte));
    }
    MemorySubject subject{openAndWarn(job, arguments.text("PATH"))};
    if (arguments.has("--base")) {
        subject.base = openAndWarn(job, arguments.text("--base"));
    }
    MemoryPlan planned = planMemory(subject, request);
    std::ranges::copy(detectMemoryDevices(), std::back_inserter(devices));
    if (std::string lack = lackOfGpus(planned, devices); !lack.empty()) {
        planned.notes.push_back(std::move(lack));
    }
    warnOfAll(planned.warnings);
    const std::vector<DeviceFit> fits = judgeFit(planned, devices);
    const std::vector<PlanVariant> savings = savingsOf(subject, planned);
    if (arguments.has("--json")) {
        printJson(reportJson(planned, savings, fits));
    } else {
        print(reportText(planned, savings, fits));
    }
}

template <typename Row>
Option choiceAmong(std::span<const Row> rows, const char* name, const char* valueName, std::string_view usual) {
    Option option{name, valueName, ""};
    for (const Row& row : rows) {
        option.choices.emplace_back(row.name);
    }
    option.help = fmt::format("{} (default: {})", join(option.choices, "|"), usual);
    return option;
}

} // namespace

Command planCommand() {
    return {
        "plan",
        "Estimate the memory to run or train a model, and say where it fits",
        "plan HuggingFaceTB/SmolLM2-135M-Instruct --context 4096 --batch 8",
        {pathOption,
         {"--context", "N", "Tokens in each sequence (default: the model's own limit)"},
         {"--batch", "N", "Sequences at once, on each data-parallel rank (default: 1)"},
         choiceAmong(cacheTypes(), "--cache-type", "TYPE", "the type that the model computes in"),
         Option{"--dtype", "TYPE", "Load the unquantized weights as f32, f16 or bf16"}.offering({"f32", "f16", "bf16"}),
         {"--tp", "N", "Tensor-parallel degree"},
         {"--pp", "N", "Pipeline-parallel degree"},
         {"--train", "", "Count gradients, optimizer state and activations, and no cache; the next eight imply it"},
         choiceAmong(optimizers(), "--optimizer", "NAME", "adamw"),
         choiceAmong(precisions(), "--precision", "NAME", "stored"),
         {"--checkpointing", "", "Keep only each layer's input, and compute the rest again in the backward pass"},
         Option{"--attention", "NAME", "sdpa|eager (default: sdpa, where transformers has it)"}.offering(
             {"sdpa", "eager"}),
         {"--dp", "N", "Data-parallel degree"},
         Option{"--sharding", "NAME", "none|zero1|zero2|zero3|fsdp, over the data-parallel ranks (default: none)"}
             .offering({"none", "zero1", "zero2", "zero3", "fsdp"}),
         {"--lora-rank", "R", "Train a LoRA adapter of this rank (default: 8)"},
         {"--lora-targets", "A,B", "Ends of module names, or all-linear (default: PEFT's for the architecture)"},
         {"--base", "PATH", "Count an adapter together with this model"},
         {"--memory", "SIZE", "Also judge a GPU with this much memory, such as 24GB (in GiB, as GPUs are sold)"},
         jsonOption,
         threadsOption},
        plan};
}

} // namespace ws::cli
