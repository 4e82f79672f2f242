#pragma once

#include "hardware/python_env.h"

namespace ws {

struct LibraryCopy {
    fs::path path;       ///< Under the name that programs ask for, such as libcudart.so.12
    std::string version; ///< Only the major one if neither a file's name nor pip says more
    std::string source;  ///< Such as "LD_LIBRARY_PATH"
    bool wins = false;   ///< The loader gives it to a program that asks for its name and has no paths of its own.
    bool isLoadedByTorch = false;
};

struct Library {
    std::string name;
    fs::path path; ///< Empty if it was not found
    std::string version;
    std::vector<LibraryCopy> copies{}; ///< In the loader's order, then those that it does not see
    std::string remark{};

    bool found() const { return !path.empty(); }
};

inline constexpr const char* runtimeName = "CUDA runtime";
inline constexpr const char* cublasName = "cuBLAS";
inline constexpr const char* cublasLtName = "cuBLASLt";
inline constexpr const char* pythonSource = "Python environment";

/// The CUDA runtime, cuBLAS, cuBLASLt, cuDNN and NCCL, each with the path and version of the first copy that wins, or
/// else of the first. None is loaded.
std::vector<Library> findCudaLibraries(const LoaderPaths& loader, const std::optional<PythonEnvironment>& python);

/// Whether a file's name is that of one of those five.
bool isCudaLibrary(const std::string& fileName);

} // namespace ws
