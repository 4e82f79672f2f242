#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ws {

struct CachedModel {
    std::string name; ///< "org/name"
    std::filesystem::path folder;
};

/// Where the Hugging Face libraries keep downloads, by their own environment variables.
std::filesystem::path hubCacheFolder();

/// The downloaded models that have weights, each at its main branch, by name.
std::vector<CachedModel> listCachedModels(const std::filesystem::path& cache);

/// The folder of "org/name" in the cache. A name that can only be a path comes back as it is.
std::filesystem::path cachedFolderOf(const std::filesystem::path& name);

/// A short name for the model at `path`: "org/name" within the cache, else the file's or folder's.
std::string modelTitle(const std::filesystem::path& path);

} // namespace ws
