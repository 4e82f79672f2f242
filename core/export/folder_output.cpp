#include "export/folder_output.h"

#include "base/read_failure.h"
#include "base/text.h"
#include "export/destination.h"
#include "formats/folder_names.h"

#include <algorithm>

namespace ws {
namespace {

// A model folder with a Git history stays far below this. A home folder does not.
constexpr int64_t entryLimit = 20'000;

fs::path checkedDestination(const fs::path& given, bool replace) {
    fs::path path = resolvedPath(given);
    if (!isTaken(path)) {
        return path;
    }
    if (!fs::is_directory(path)) {
        failAt(given, "it is not a folder; choose another name, or one that ends in .safetensors.");
    }
    if (!replace && !fs::is_empty(path)) {
        throw OutputExists(given);
    }
    if (const fs::path fromHere = fs::current_path().lexically_relative(path); *fromHere.begin() != "..") {
        failAt(given, "it is or holds the working folder, which cannot be swapped; export to a folder inside it.");
    }
    if ((fs::status(path).permissions() & fs::perms::owner_write) == fs::perms::none) {
        failAt(given, "it is write-protected; choose another folder, or give it write permission.");
    }
    int64_t entries = 0;
    for ([[maybe_unused]] const auto& entry : fs::recursive_directory_iterator(path)) {
        if (++entries > entryLimit) {
            failAt(given, "it holds too much to be a model folder; export to a new folder inside it.");
        }
    }
    return path;
}

bool sameContent(const fs::path& a, const fs::path& b) {
    constexpr uintmax_t compareLimit = 64 << 20;
    return fs::is_regular_file(a) && fs::is_regular_file(b) && fs::file_size(a) == fs::file_size(b) &&
           fs::file_size(a) <= compareLimit && readTextFile(a) == readTextFile(b);
}

/// Gives a file a second name or, where the file system has no links, a copy.
void linkOrCopy(const fs::path& from, const fs::path& to) {
    std::error_code cannotLink;
    fs::create_hard_link(from, to, cannotLink);
    if (cannotLink) {
        fs::copy(from, to, fs::copy_options::copy_symlinks);
        if (fs::is_regular_file(fs::symlink_status(to))) {
            syncFile(to);
        }
    }
}

/// Some files are a model's by their name alone, and others only if the new model has them too.
bool isModelFile(const fs::path& relative, bool isRewritten, bool isAdapter) {
    const std::string name = relative.string();
    // An adapter replaces an adapter, and leaves a whole model in the same folder alone.
    if (isAdapter) {
        return isAdapterWeightsName(name) || name == adapterConfigFileName ||
               (isRewritten && isStandardSideFileName(name));
    }
    if (relative.has_parent_path()) {
        return isRewritten && isModelSubfolderName(relative.begin()->string());
    }
    return isStandardWeightsName(name) || isStandardSideFileName(name) || (isRewritten && isModelCodeName(name));
}

} // namespace

FolderOutput::FolderOutput(const fs::path& destination, bool replace)
    : destination_(checkedDestination(destination, replace)), replace_(replace),
      staging_(destination_, Staging::Kind::Folder) {}

std::vector<std::string> FolderOutput::commit() {
    std::vector<std::string> warnings;
    // Checked again, since another export may have finished there meanwhile.
    if (!isTaken(checkedDestination(destination_, replace_))) {
        try {
            staging_.commit(false);
            return warnings;
        } catch (const OutputExists&) {
            checkedDestination(destination_, replace_); // One finished even later.
        }
    }
    try {
        carryOver(warnings);
        staging_.commit(true);
    } catch (const ReadFailure& failure) {
        failAt(destination_, "comparing it with the export failed ({}), so nothing was replaced; check the disk.",
               failure.cause());
    } catch (const Error& error) {
        if (const std::string warning = staging_.isCommitted() ? removeOldFolder() : ""; !warning.empty()) {
            fail("{} {}", error.what(), warning);
        }
        throw;
    }
    if (std::string warning = removeOldFolder(); !warning.empty()) {
        warnings.push_back(std::move(warning));
    }
    return warnings;
}

/// Returns a warning if it had to stay.
std::string FolderOutput::removeOldFolder() {
    try {
        if (!oldFolderIsSpent()) {
            return fmt::format("Files appeared in the folder while it was being replaced; they are in {}.",
                               staging_.keep().string());
        }
        fs::remove_all(path());
        return {};
    } catch (const std::runtime_error&) {
        return fmt::format("The old folder could not be checked and removed; what is left of it is in {}.",
                           staging_.keep().string());
    }
}

void FolderOutput::carryOver(std::vector<std::string>& warnings) {
    const fs::directory_iterator topLevel(destination_);
    const bool isAdapter = isTaken(path() / adapterWeightsFileName);
    const bool holdsModel = std::any_of(fs::begin(topLevel), fs::end(topLevel), [&](const fs::directory_entry& entry) {
        return (isAdapter ? isAdapterWeightsName : isStandardWeightsName)(entry.path().filename().string());
    });
    const std::vector<std::string> written = namesIn(path());
    const bool bringsTokenizer = std::ranges::any_of(written, isTokenizerFileName);
    std::vector<std::string> oldTokenizer;
    std::vector<std::string> overridden;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(destination_)) {
        const fs::path relative = entry.path().lexically_relative(destination_);
        const fs::path twin = path() / relative;
        const bool isFolder = fs::is_directory(entry.symlink_status());
        // With nothing to take its place, a tokenizer may be the only copy.
        const bool staysAsTokenizer = !bringsTokenizer && isTokenizerFileName(relative.string());
        if (staysAsTokenizer) {
            oldTokenizer.push_back(relative.string());
        }
        const bool isModels = !isFolder && !staysAsTokenizer && isModelFile(relative, isTaken(twin), isAdapter);
        if (isModels && holdsModel) {
            superseded_.insert(relative.string());
            continue;
        }
        if (isTaken(twin) && (!isFolder || !fs::is_directory(twin))) {
            if (!sameContent(entry.path(), twin)) {
                if (isModels || isFolder || fs::is_directory(twin)) {
                    failAt(entry.path(),
                           "it belongs to no model and the export needs its name; move it, or choose another folder.");
                }
                overridden.push_back(relative.string());
            }
            fs::remove(twin);
        }
        if (isFolder) {
            fs::create_directory(twin, entry.path());
        } else {
            linkOrCopy(entry.path(), twin);
        }
    }
    if (!oldTokenizer.empty()) {
        warnings.push_back(fmt::format("The export has no tokenizer, so the folder's {} was kept; check that it fits.",
                                       listSome(oldTokenizer)));
    }
    if (!overridden.empty()) {
        warnings.push_back(
            fmt::format("The folder's own {} was kept, and not replaced by the source's.", listSome(overridden)));
    }
    if (!isAdapter && isTaken(destination_ / adapterConfigFileName)) {
        warnings.emplace_back(
            "The folder's adapter_config.json was kept, so transformers will look for that adapter there.");
    }
}

/// Whether all that the old folder holds was superseded or lives on in the new one.
bool FolderOutput::oldFolderIsSpent() const {
    const fs::recursive_directory_iterator entries(path());
    return std::all_of(fs::begin(entries), fs::end(entries), [&](const fs::directory_entry& entry) {
        const fs::path relative = entry.path().lexically_relative(path());
        const fs::path twin = destination_ / relative;
        const bool isFile = fs::is_regular_file(entry.symlink_status());
        return superseded_.contains(relative.string()) ||
               (isTaken(twin) && (!isFile || fs::equivalent(entry.path(), twin) || sameContent(entry.path(), twin)));
    });
}

} // namespace ws
