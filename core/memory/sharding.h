#pragma once

// Tensor parallelism as Megatron introduced it, and a pipeline of equal stages.

#include "memory/attention.h"

namespace ws {

/// Sets each parameter's `split`, by its name.
void assignSplits(LoadedModel& loaded);

/// Why the degree cannot work, as a sentence. Empty if it can.
std::string tensorObstacle(const LoadedModel& loaded, const AttentionShape& attention, int64_t degree);
std::string pipelineObstacle(const LoadedModel& loaded, int64_t degree);

/// The degrees up to 64 that work, 1 among them.
std::vector<int64_t> workingTensorDegrees(const LoadedModel& loaded, const AttentionShape& attention);
std::vector<int64_t> workingPipelineDegrees(const LoadedModel& loaded);

// The rest take degrees that work.

/// Where there are fewer heads than ranks, each is copied.
int64_t keyValueHeadsOfRank(const AttentionShape& attention, int64_t degree);

/// The part of the parameter that the fullest rank holds.
LoadedParameter shardOf(LoadedParameter parameter, const AttentionShape& attention, int64_t degree);

int64_t stageOf(const LoadedParameter& parameter, const LoadedModel& loaded, int64_t degree);

/// What the split copies that one might expect it to divide.
std::vector<std::string> shardingNotes(const LoadedModel& loaded, const AttentionShape& attention, int64_t degree);

} // namespace ws
