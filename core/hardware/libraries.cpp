#include "hardware/libraries.h"

#include "base/system.h"
#include "base/text.h"

#include <array>

namespace ws {
namespace {

struct KnownLibrary {
    const char* name;
    std::string_view filePrefix;
};

constexpr std::array<KnownLibrary, 5> knownLibraries{{
    {"CUDA runtime", "libcudart.so."},
    {"cuBLAS", "libcublas.so."},
    {"cuBLASLt", "libcublasLt.so."},
    {"cuDNN", "libcudnn.so."},
    {"NCCL", "libnccl.so."},
}};

} // namespace

std::vector<fs::path> libraryFolders() {
    std::vector<fs::path> folders;
    for (const std::string& folder : split(environmentVariable("LD_LIBRARY_PATH"), ':')) {
        if (!folder.empty()) {
            folders.emplace_back(folder);
        }
    }
    if (const fs::path toolkit = environmentVariable("CUDA_HOME"); !toolkit.empty()) {
        folders.push_back(toolkit / "lib64");
    }
    folders.insert(folders.end(), {"/usr/local/cuda/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu",
                                   "/usr/lib64", "/usr/local/lib"});
    return folders;
}

std::vector<Library> findCudaLibraries(const std::vector<fs::path>& folders) {
    std::vector<Library> libraries;
    for (const KnownLibrary& known : knownLibraries) {
        Library library{known.name, {}, {}};
        for (auto folder = folders.begin(); folder != folders.end() && !library.found(); ++folder) {
            std::error_code unreadable;
            for (const auto& entry : fs::directory_iterator(*folder, unreadable)) {
                const std::string file = entry.path().filename().string();
                if (!file.starts_with(known.filePrefix) || !entry.is_regular_file(unreadable)) {
                    continue;
                }
                // "13.0.96" sorts after the "13" of its link, and says more.
                const std::string version = file.substr(known.filePrefix.size());
                if (naturalLess(library.version, version)) {
                    library = {known.name, entry.path(), version};
                }
            }
        }
        libraries.push_back(library);
    }
    return libraries;
}

} // namespace ws
