#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ws {

struct Library {
    std::string name;
    std::filesystem::path path; ///< Empty if it was not found
    std::string version;

    bool found() const { return !path.empty(); }
};

/// LD_LIBRARY_PATH, then the CUDA Toolkit's folders, then the system's.
std::vector<std::filesystem::path> libraryFolders();

/// The first copy in `folders` of the CUDA runtime, cuBLAS, cuBLASLt, cuDNN and NCCL. None is loaded.
std::vector<Library> findCudaLibraries(const std::vector<std::filesystem::path>& folders);

} // namespace ws
