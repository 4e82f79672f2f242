#include "hardware/libraries.h"

#include "base/system.h"
#include "base/text.h"
#include "hardware/system_files.h"

#include <algorithm>
#include <array>

namespace ws {
namespace {

struct KnownLibrary {
    const char* name;
    std::string_view stem;

    /// A wheel's own copy has a hash in its name: libcudart-d0da41ae.so.11.0.
    bool matches(const std::string& file) const {
        return file.starts_with(stem) && contains(file, ".so.") && contains(".-", file.substr(stem.size(), 1));
    }
};

constexpr std::array<KnownLibrary, 5> knownLibraries{{
    {runtimeName, "libcudart"},
    {cublasName, "libcublas"},
    {cublasLtName, "libcublasLt"},
    {"cuDNN", "libcudnn"},
    {"NCCL", "libnccl"},
}};

struct Candidate {
    fs::path file;
    std::string source;
};

std::vector<fs::path> toolkitFolders(const fs::path& toolkit) {
    if (toolkit.empty()) {
        return {};
    }
    std::vector<fs::path> folders{toolkit / "lib64", toolkit / "lib"};
    std::ranges::transform(entriesOf(toolkit / "targets"), std::back_inserter(folders),
                           [](const fs::path& target) { return target / "lib"; });
    return folders;
}

/// In each folder the shortest name of a file comes first, which is the one that programs ask for.
std::vector<Candidate> findCandidates(const LoaderPaths& loader, const std::optional<PythonEnvironment>& python,
                                      const LoadedLibraries& ofTorch) {
    std::vector<Candidate> candidates;
    const auto add = [&](const fs::path& file, const char* source) {
        if (isCudaLibrary(file.filename()) && isFile(file)) {
            candidates.push_back({file, source});
        }
    };
    const auto search = [&](const std::vector<fs::path>& folders, const char* source) {
        for (const fs::path& folder : folders) {
            std::ranges::for_each(entriesOf(folder, "lib[cn][uc]*"), [&](const fs::path& file) { add(file, source); });
        }
    };
    search(loader.variable, "LD_LIBRARY_PATH");
    std::ranges::for_each(loader.cached, [&](const fs::path& file) { add(file, "ld.so.cache"); });
    search(loader.defaults, "system folder");
    search(loader.configured, "ld.so.conf, not cached");
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
        search(toolkitFolders(environmentVariable(variable)), variable);
    }
    if (python) {
        search(python->libraryFolders(), pythonSource);
    }
    search(toolkitFolders(environmentVariable("CONDA_PREFIX")), "CONDA_PREFIX");
    for (const char* parent : {"/usr/local", "/opt"}) {
        for (const fs::path& toolkit : entriesOf(systemPath(parent), "cuda*")) {
            search(toolkitFolders(toolkit), "CUDA Toolkit");
        }
    }
    for (const auto& [soname, file] : ofTorch) {
        add(file, "torch's own path");
    }
    return candidates;
}

/// pip's copy, at nvidia/PACKAGE/lib/FILE, has only a major version in its name. The record that lists it has the rest.
std::string versionFromPip(const fs::path& file) {
    const fs::path site = file.parent_path().parent_path().parent_path().parent_path();
    const std::string listed = file.lexically_relative(site).string() + ",";
    if (listed.starts_with("nvidia/")) {
        for (const fs::path& record : entriesOf(site, "nvidia_*-*.dist-info")) {
            if (contains(readSmallFile(record / "RECORD"), listed)) {
                const std::string name = record.stem();
                return name.substr(name.find('-') + 1);
            }
        }
    }
    return "";
}

std::string versionOf(const fs::path& file) {
    const fs::path real = realPath(file);
    const std::string name = (contains(real.filename().string(), ".so.") ? real : file).filename();
    const std::string installed = versionFromPip(real);
    return installed.empty() ? name.substr(name.find(".so.") + 4) : installed;
}

} // namespace

bool isCudaLibrary(const std::string& fileName) {
    return std::ranges::any_of(knownLibraries, [&](const KnownLibrary& known) { return known.matches(fileName); });
}

std::vector<Library> findCudaLibraries(const LoaderPaths& loader, const std::optional<PythonEnvironment>& python) {
    const LoadedLibraries ofTorch = python ? python->torchLibraries(loader) : LoadedLibraries();
    const std::vector<Candidate> candidates = findCandidates(loader, python, ofTorch);
    std::vector<Library> libraries;
    for (const KnownLibrary& known : knownLibraries) {
        Library& library = libraries.emplace_back(Library{known.name, {}, {}});
        for (const auto& [file, source] : candidates) {
            const std::string name = file.filename();
            const auto isSame = [real = realPath(file)](const fs::path& other) { return realPath(other) == real; };
            if (!known.matches(name) || std::ranges::any_of(library.copies, isSame, &LibraryCopy::path)) {
                continue;
            }
            // Programs ask for "12" or "11.0". A longer name is a file whose link leads to another.
            const bool isAskedFor = versionParts(name.substr(name.find(".so.") + 4)).size() <= 2;
            library.copies.push_back({file, versionOf(file), source, isAskedFor && isSame(loader.find(name)),
                                      ofTorch.contains(name) && isSame(ofTorch.at(name))});
        }
        if (!library.copies.empty()) {
            const auto winner = std::ranges::find_if(library.copies, &LibraryCopy::wins);
            const LibraryCopy& first = winner != library.copies.end() ? *winner : library.copies.front();
            library.path = first.path;
            library.version = first.version;
        }
    }
    return libraries;
}

} // namespace ws
