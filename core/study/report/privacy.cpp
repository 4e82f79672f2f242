#include "study/report/privacy.h"

#include "base/paths.h"
#include "base/system.h"
#include "export/refusals.h"

namespace ws {
namespace {

constexpr const char* placeholder = "(withheld)";

void replaceEvery(std::string& text, const std::string& part, std::string_view replacement) {
    for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + replacement.size())) {
        text.replace(at, part.size(), replacement);
    }
}

} // namespace

Recipe withoutPrivateParts(Recipe recipe) {
    for (Step& step : recipe.steps) {
        for (std::string* path : step.paths()) {
            *path = path->empty() ? "" : placeholder;
        }
        if (auto* metadata = std::get_if<MetadataStep>(&step.edit); metadata != nullptr && !metadata->removes) {
            metadata->value = placeholder;
        }
    }
    return recipe;
}

std::string withoutFolders(std::string message, const Model& model, const std::vector<fs::path>& others) {
    message = withoutPath(message, model);
    // Known folders go first and longest first, since they may hold spaces or be relative.
    std::vector<fs::path> paths{model.container.path / "", fs::path(environmentVariable("HOME")) / ""};
    std::ranges::transform(model.container.weightFiles, std::back_inserter(paths), &InputFile::path);
    std::vector<std::string> folders;
    for (const fs::path& path : paths) {
        for (const fs::path& form :
             {path.parent_path(), path.parent_path().parent_path(), realPath(path).parent_path()}) {
            if (form.has_filename()) {
                folders.push_back(form.string() + "/");
            }
        }
    }
    for (const fs::path& path : others) {
        // A short name may be a word of the message too.
        replaceEvery(message, path.string() + (path.has_parent_path() ? "" : ": "),
                     path.has_parent_path() ? placeholder : "");
    }
    std::ranges::sort(folders, std::greater(), [](const std::string& folder) { return folder.size(); });
    for (const std::string& folder : folders) {
        replaceEvery(message, folder, "/");
    }
    // Any other path starts a word with a slash.
    for (size_t at = message.find('/'); at != std::string::npos; at = message.find('/', at + 1)) {
        if (at == 0 || contains(" (\"=", message.substr(at - 1, 1))) {
            const size_t last = message.rfind('/', message.find(' ', at));
            message.erase(at, last + 1 - at);
        }
    }
    return message;
}

} // namespace ws
