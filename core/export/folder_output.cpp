#include "export/folder_output.h"

#include "base/paths.h"
#include "base/read_failure.h"
#include "base/text.h"
#include "export/destination.h"
#include "export/plan.h"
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

} // namespace

FolderOutput::FolderOutput(const fs::path& destination, bool replace)
    : destination_(checkedDestination(destination, replace)), replace_(replace),
      staging_(destination_, Staging::Kind::Folder) {}

/// What a loader would read there, and the code that the export has anew.
std::set<std::string> FolderOutput::oldModelFiles() const {
    std::set<std::string> names;
    std::vector<std::string> subfolders = modelSubfoldersOf(destination_);
    std::ranges::move(modelSubfoldersOf(path()), std::back_inserter(subfolders));
    subfolders.emplace_back();
    for (const std::string& subfolder : subfolders) {
        if (!isFolder(destination_ / subfolder)) {
            continue;
        }
        for (const std::string& name : namesIn(destination_ / subfolder)) {
            const fs::path relative = fs::path(subfolder) / name;
            if (!fs::is_directory(fs::symlink_status(destination_ / relative)) &&
                (isLoadedFile(relative) || isWeightsVariantName(name) ||
                 (isTaken(path() / relative) && !isDocumentName(name)))) {
                names.insert(relative.string());
            }
        }
    }
    // Such a card tells the Hub to load an adapter that is no longer there.
    if (const fs::path card = destination_ / "README.md";
        names.contains(adapterConfigFileName) && !isTaken(path() / adapterConfigFileName) &&
        fs::is_regular_file(card) && contains(readTextFile(card), "\nlibrary_name: peft")) {
        names.insert(card.filename().string());
    }
    return names;
}

void FolderOutput::requireReplaceable() const {
    const std::set<std::string> old = oldModelFiles();
    const bool holdsModel = std::ranges::any_of(old, [](const fs::path& name) {
        return isStandardWeightsName(name.filename().string()) || isAdapterWeightsName(name.string());
    });
    const bool bringsTokenizer = std::ranges::any_of(namesIn(path()), isTokenizerFileName);
    const bool isAdapter = isTaken(path() / adapterConfigFileName);
    std::vector<std::string> unmatched;
    for (const std::string& name : old) {
        if ((isOneOf(name, {configFileName, pipelineIndexFileName}) && !isTaken(path() / name)) ||
            (isTokenizerFileName(name) && !bringsTokenizer) || (isStandardWeightsName(name) && isAdapter)) {
            unmatched.push_back(name);
        } else if (!holdsModel && !sameContent(destination_ / name, path() / name)) {
            failAt(destination_ / name, "it belongs to no model, and would be lost or loaded with the export; move it, "
                                        "or choose another folder.");
        }
    }
    if (!unmatched.empty()) {
        failAt(destination_,
               "the export has nothing to take the place of its {}; export to a new folder or, if they fit the new "
               "weights, to the one weight file in this one.",
               listFiles(unmatched));
    }
}

void FolderOutput::commit(std::vector<std::string>& warnings, std::vector<std::string>& notes) {
    // Checked again, since another export may have finished there meanwhile.
    if (!isTaken(checkedDestination(destination_, replace_))) {
        try {
            staging_.commit(false);
            return;
        } catch (const OutputExists&) {
            checkedDestination(destination_, replace_); // One finished even later.
        }
    }
    try {
        carryOver(warnings, notes);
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

/// Puts an entry of the old folder into the new one. Returns whether it took the place of another card or licence.
bool FolderOutput::keep(const fs::directory_entry& entry, const fs::path& twin) {
    const bool isSubfolder = fs::is_directory(entry.symlink_status());
    bool overrides = false;
    if (isTaken(twin) && (!isSubfolder || !fs::is_directory(twin))) {
        if (isSubfolder || fs::is_directory(twin)) {
            failAt(entry.path(),
                   "it belongs to no model and the export needs its name; move it, or choose another folder.");
        }
        overrides = !sameContent(entry.path(), twin);
        fs::remove(twin);
    }
    if (isSubfolder) {
        fs::create_directory(twin, entry.path());
    } else {
        linkOrCopy(entry.path(), twin);
    }
    return overrides;
}

void FolderOutput::carryOver(std::vector<std::string>& warnings, std::vector<std::string>& notes) {
    requireReplaceable();
    superseded_ = oldModelFiles();
    std::vector<std::string> replaced;
    std::vector<std::string> removed;
    for (const std::string& name : superseded_) {
        (isTaken(path() / name) ? replaced : removed).push_back(name);
    }
    std::vector<std::string> kept;
    std::vector<std::string> overriding;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(destination_)) {
        const fs::path relative = entry.path().lexically_relative(destination_);
        if (superseded_.contains(relative.string())) {
            continue;
        }
        if (!relative.has_parent_path() && !isTaken(path() / relative)) {
            kept.push_back(relative.string());
        }
        if (keep(entry, path() / relative)) {
            overriding.push_back(relative.string());
        }
    }
    std::ranges::sort(kept, naturalLess);
    for (const auto& [what, names] :
         {std::pair{"Replaced", &replaced}, {"Removed with the old model", &removed}, {"Kept in the folder", &kept}}) {
        if (!names->empty()) {
            notes.push_back(fmt::format("{}: {}.", what, listFiles(*names)));
        }
    }
    if (!overriding.empty()) {
        warnings.push_back(
            fmt::format("The folder's own {} was kept, and not replaced by the source's.", listFiles(overriding)));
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
