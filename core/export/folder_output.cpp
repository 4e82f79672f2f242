#include "export/folder_output.h"

#include "base/error.h"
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

/// Gives `from` a second name. What is already at `to` yields to it, and is listed if it differed.
void mirror(const fs::path& from, const fs::path& to, std::vector<std::string>& overridden) {
    const bool isFolder = fs::is_directory(fs::symlink_status(from));
    if (isTaken(to) && !(isFolder && fs::is_directory(to))) {
        if (!sameContent(from, to)) {
            overridden.push_back(to.filename().string());
        }
        fs::remove_all(to);
    }
    if (isFolder) {
        fs::create_directory(to);
        for (const auto& entry : fs::directory_iterator(from)) {
            mirror(entry.path(), to / entry.path().filename(), overridden);
        }
        fs::permissions(to, fs::status(from).permissions());
        return;
    }
    std::error_code cannotLink;
    fs::create_hard_link(from, to, cannotLink);
    if (cannotLink) {
        fs::copy(from, to, fs::copy_options::copy_symlinks);
        if (fs::is_regular_file(fs::symlink_status(to))) {
            syncFile(to);
        }
    }
}

} // namespace

FolderOutput::FolderOutput(const fs::path& destination, bool replace)
    : destination_(checkedDestination(destination, replace)), replace_(replace),
      staging_(destination_, Staging::Kind::Folder) {}

std::vector<std::string> FolderOutput::commit() {
    std::vector<std::string> warnings;
    // Checked again, since another export may have finished there meanwhile.
    const bool replacing = isTaken(checkedDestination(destination_, replace_));
    if (replacing) {
        carryOver(warnings);
    }
    staging_.commit(replacing);
    if (replacing && !oldFolderIsSpent()) {
        warnings.push_back(fmt::format("Files appeared in the folder while it was being replaced; they are in {}.",
                                       staging_.keep().string()));
    }
    return warnings;
}

void FolderOutput::carryOver(std::vector<std::string>& warnings) {
    const std::vector<fs::directory_entry> entries{fs::directory_iterator(destination_), fs::directory_iterator()};
    const bool holdsModel = std::ranges::any_of(entries, [](const fs::directory_entry& entry) {
        return isStandardWeightsName(entry.path().filename().string());
    });
    std::vector<std::string> overridden;
    for (const fs::directory_entry& entry : entries) {
        const std::string name = entry.path().filename().string();
        const bool isRewritten = isTaken(path() / name);
        const bool hasModelName =
            isStandardWeightsName(name) || isStandardSideFileName(name) || (isModelCodeName(name) && isRewritten);
        if (hasModelName && holdsModel && !fs::is_directory(entry.symlink_status())) {
            superseded_.insert(name);
        } else if (hasModelName && isRewritten && !sameContent(entry.path(), path() / name)) {
            failAt(entry.path(),
                   "it belongs to no model and the export has one of its own; move it, or choose another folder.");
        } else {
            mirror(entry.path(), path() / name, overridden);
        }
    }
    if (!overridden.empty()) {
        warnings.push_back(
            fmt::format("The folder's own {} was kept, and not replaced by the source's.", listSome(overridden)));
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
