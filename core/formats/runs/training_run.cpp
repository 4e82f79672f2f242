#include "formats/runs/training_run.h"

#include "base/hub/repository.h"
#include "base/paths.h"
#include "formats/folder.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/pytorch/distributed.h"
#include "formats/runs/rank_files.h"

namespace ws {
namespace {

constexpr const char* deepSpeedPointer = "latest";
constexpr const char* verlPointer = "latest_checkpointed_iteration.txt";
constexpr const char* wholeModelStates = "mp_rank_00_model_states.pt";
constexpr const char* zero3ModelStates = "zero_pp_rank_*_mp_rank_00_model_states.pt";
constexpr const char* verlModelStates = "model_world_size_*_rank_*.pt";

bool holdsAny(const fs::path& folder, std::initializer_list<const char*> globs) {
    return std::ranges::any_of(namesIn(folder), [&](const std::string& name) {
        return std::ranges::any_of(globs, [&](const char* glob) { return matchesGlob(glob, name); });
    });
}

/// The subfolder that a file names.
fs::path folderNamedIn(const fs::path& pointer, const std::string& prefix) {
    std::string name = prefix + startOf(InputFile(pointer));
    name.erase(name.find_last_not_of(" \r\n") + 1);
    if (!staysInFolder(name) || !isFolder(folderOf(pointer) / name)) {
        failAt(pointer, "it names '{}', which is no folder beside it; open the folder of a step.", name);
    }
    return folderOf(pointer) / name;
}

fs::path stepFolderOf(fs::path folder) {
    if (isFile(folder / deepSpeedPointer)) {
        return folderNamedIn(folder / deepSpeedPointer, "");
    }
    if (isFile(folder / verlPointer)) {
        folder = folderNamedIn(folder / verlPointer, "global_step_");
    }
    for (const char* inner : {"actor", "pytorch_model_fsdp_0"}) {
        if (isFolder(folder / inner) && (!holdsWeights(folder) || holdsAny(folder, {"data.pt", "training_args.bin"}))) {
            return folder / inner;
        }
    }
    return folder;
}

/// Tensor, pipeline and expert parallelism cut a model in ways that only its own code knows.
bool isOnlyDataParallel(const fs::path& step) {
    return !holdsAny(step, {"*mp_rank_0[1-9]*", "layer_*model_states.pt", "*expert_*", "expp_rank_*"});
}

bool readStep(Job& job, const fs::path& step, bool wasFollowed, Checkpoint& checkpoint) {
    const auto sharded = RankFiles::find(step, zero3ModelStates);
    const auto optimizer = RankFiles::find(step, "*zero_pp_rank_*_mp_rank_00_optim_states.pt");
    if (sharded || optimizer || (wasFollowed && isFile(step / wholeModelStates))) {
        if (!isOnlyDataParallel(step)) {
            return false;
        }
        RankFiles states = optimizer.value_or(RankFiles{step, "zero_pp_rank_", "_mp_rank_00_optim_states.pt"});
        states.count = std::max(states.count, sharded ? sharded->count : 0);
        readZeroRanks(job, sharded ? sharded->pathOf(0) : step / wholeModelStates, states, checkpoint);
        return true;
    }
    if (const auto ranks = RankFiles::find(step, verlModelStates)) {
        readFsdpRanks(job, *ranks, checkpoint);
        return true;
    }
    if (wasFollowed && isFile(step / distributedMetadataName)) {
        readDistributed(step / distributedMetadataName, checkpoint);
        return true;
    }
    // Other trainers name their files as they like, and a LoRA's name may have a rank too.
    const auto ranks = RankFiles::find(step, holdsAny(step, {"model*rank*"}) ? "model*" : "*");
    return ranks && ranks->count > 1 && isFile(ranks->pathOf(0)) && looksLikeWeights(ranks->after) &&
           !ranks->before.starts_with("optim") && readFsdpRanks(job, *ranks, checkpoint);
}

/// Where the config and the tokenizer are.
fs::path settingsFolderOf(const fs::path& step) {
    const fs::path above = isHubAddress(step) ? (step / "").parent_path().parent_path() : step / "..";
    const bool isInCheckpoint = isFile(above / deepSpeedPointer) || step.filename() == "pytorch_model_fsdp_0";
    return isFolder(step / "huggingface")                     ? step / "huggingface"
           : isInCheckpoint && !isFile(step / configFileName) ? above
                                                              : step;
}

} // namespace

std::optional<Checkpoint> openTrainingRun(Job& job, const fs::path& path) {
    const std::string name = path.filename().string();
    const bool isRankFile = matchesGlob(zero3ModelStates, name) || matchesGlob(verlModelStates, name);
    const bool isPointer =
        isOneOf(name, {deepSpeedPointer, verlPointer}) && isFile(path) && !contains(startOf(InputFile(path)), "{");
    const fs::path folder = (isRankFile && isFile(path)) || isPointer ? folderOf(path) : path;
    const auto isLoaded = [](const std::string& file) {
        return isStandardWeightsName(file) || isAdapterWeightsName(file);
    };
    if (!isFolder(folder) || (folder == path && std::ranges::any_of(namesIn(folder), isLoaded))) {
        return std::nullopt;
    }
    Checkpoint checkpoint;
    Container& container = checkpoint.container;
    container.path = path;
    const fs::path step = stepFolderOf(folder);
    // A file that was named without the other ranks is shown as it is.
    if (!readStep(job, step, step != folder, checkpoint) || (isRankFile && !container.damage.empty())) {
        return std::nullopt;
    }
    container.isFolder = true;
    findSideFiles(settingsFolderOf(step), {}, container);
    return checkpoint;
}

} // namespace ws
