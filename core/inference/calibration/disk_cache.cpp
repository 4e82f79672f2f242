#include "inference/calibration/disk_cache.h"

#include "base/staging.h"
#include "base/system.h"
#include "base/typed_values.h"

#include <spdlog/spdlog.h>

#include <array>

namespace ws {
namespace {

/// Raise it with any change to what a key's result is.
constexpr int cacheVersion = 1;
constexpr std::array<std::string_view, 2> entrySuffixes{".states", ".calibration"};
constexpr int64_t checksumBytes = sizeof(Key);

fs::path cacheFolder() {
    if (const fs::path chosen = environmentVariable("WEIGHTSCOPE_CACHE"); !chosen.empty()) {
        return chosen;
    }
    const fs::path home = environmentVariable("XDG_CACHE_HOME");
    return (home.is_absolute() ? home : fs::path(environmentVariable("HOME")) / ".cache") / "weightscope" /
           "calibration";
}

int64_t cacheLimit() {
    const std::string stated = environmentVariable("WEIGHTSCOPE_CACHE_SIZE");
    const std::optional<int64_t> bytes = parseBytes(stated.empty() ? "50GB" : stated);
    if (!bytes) {
        fail<UsageError>("WEIGHTSCOPE_CACHE_SIZE is '{}'; set it to a size such as 20GB, or unset it.", stated);
    }
    return *bytes;
}

fs::path entryPath(const Key& key, CacheEntry kind) {
    const Key own = makeKey("on disk", cacheVersion, key);
    // Writing a file looks through its folder for leftovers, so the folders are kept small.
    return cacheFolder() / fmt::format("{:02x}/{:016x}{:016x}{}", own.high & 0xFF, own.high, own.low,
                                       entrySuffixes.at(static_cast<size_t>(kind)));
}

/// An entry is its bytes and then their checksum.
TensorPtr entryBytes(const InputFilePtr& file) {
    return makeTensor(DType::U8, {file->size() - checksumBytes}, file->identity(), [file](Job& /*job*/) {
        return Reader{[file](Range range, std::byte* out) { file->read(range.first, range.count, out); }};
    });
}

} // namespace

TensorPtr findOnDisk(Job& job, const Key& key, CacheEntry kind) {
    job.throwIfCancelled();
    try {
        const auto file = std::make_shared<const InputFile>(entryPath(key, kind));
        file->requireSize(checksumBytes + 1);
        Key checksum;
        file->read(file->size() - checksumBytes, checksumBytes, &checksum);
        return checksum == makeKey("entry", key, file->readString(0, file->size() - checksumBytes)) ? entryBytes(file)
                                                                                                    : nullptr;
    } catch (const Error&) {
        return nullptr;
    }
}

TensorPtr storeOnDisk(const Key& key, std::string bytes, CacheEntry kind) {
    const fs::path path = entryPath(key, kind);
    try {
        if (std::error_code error; fs::create_directories(path.parent_path(), error)) {
            // What is here comes from people's models and texts.
            fs::permissions(path.parent_path(), fs::perms::owner_all, error);
        }
        const Key checksum = makeKey("entry", key, bytes);
        Staging staging(path, Staging::Kind::File);
        const OutputFile file(staging.path(), path);
        file.write(0, bytes);
        file.write(std::ssize(bytes), &checksum, checksumBytes);
        // Opened first, since another run may replace or remove it at once.
        const auto written = std::make_shared<const InputFile>(staging.path());
        staging.commit(true);
        return entryBytes(written);
    } catch (const Error& error) {
        static std::once_flag warned;
        std::call_once(warned, [&] {
            spdlog::warn(
                "Results are kept in memory and a stopped job will not resume, since the cache cannot be written. Set "
                "WEIGHTSCOPE_CACHE to a folder with room. {}",
                error.what());
        });
        const int64_t size = std::ssize(bytes);
        return memoryTensor(DType::U8, {size}, std::move(bytes));
    }
}

void removeFromDisk(const Key& key) {
    std::error_code absent;
    fs::remove(entryPath(key, CacheEntry::Calibration), absent);
}

void trimDiskCache() {
    std::vector<std::tuple<CacheEntry, fs::file_time_type, fs::path, int64_t>> entries;
    int64_t used = 0;
    std::error_code error;
    for (const fs::directory_entry& entry :
         fs::recursive_directory_iterator(cacheFolder(), fs::directory_options::skip_permission_denied, error)) {
        const auto size = static_cast<int64_t>(entry.file_size(error));
        const auto* suffix = std::ranges::find(entrySuffixes, entry.path().extension().string());
        if (suffix != entrySuffixes.end() && !error) {
            entries.emplace_back(static_cast<CacheEntry>(suffix - entrySuffixes.begin()), entry.last_write_time(error),
                                 entry.path(), size);
            used += size;
        }
    }
    const auto available = static_cast<int64_t>(fs::space(cacheFolder(), error).available);
    const int64_t limit = std::min(cacheLimit(), error ? INT64_MAX : (used + available) / 2);
    std::ranges::sort(entries);
    for (auto oldest = entries.begin(); used > limit; ++oldest) {
        fs::remove(std::get<fs::path>(*oldest), error);
        used -= std::get<int64_t>(*oldest);
    }
}

} // namespace ws
