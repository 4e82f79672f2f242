#pragma once

// The cause and the fix for each way in which the NVIDIA driver fails.

#include "hardware/problem.h"

#include <filesystem>
#include <optional>

namespace ws {

inline constexpr const char* reinstallDriver = "install the NVIDIA driver again, and restart the machine";

/// When there is no libcuda. It is a problem only if the machine has an NVIDIA card.
std::optional<Problem> missingDriverProblem();

/// For what `cuInit` returned. Finding no device is a problem only if the machine has a card that is not hidden.
std::optional<Problem> startProblem(int status, const std::filesystem::path& library);

/// "550.54.15" from the name of the file that libcuda.so.1 leads to, or else the kernel module's.
std::string driverVersion(const std::filesystem::path& library);

} // namespace ws
