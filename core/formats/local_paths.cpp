#include "formats/local_paths.h"

#include "formats/folder_names.h"
#include "formats/model_files.h"
#include "formats/side_files.h"
#include "formats/stores/stores.h"

#include <set>

namespace ws {
namespace {

/// Sorted so that a path comes before any that it starts with.
using LocalPaths = std::set<std::string, std::greater<>>;

/// Of any system, since the model may come from another.
bool isLocalPath(const std::string& text) {
    return text.size() > 1 && (text.starts_with('/') || text.starts_with("~/") || matchesGlob(R"(?:[/\\]*)", text));
}

std::string publicNameOf(std::string path) {
    std::ranges::replace(path, '\\', '/');
    const std::string title = modelTitle("/" + path);
    return contains(title, "/") ? title : "./" + title;
}

/// Elsewhere than in an adapter's or tokenizer's config, other keys hold paths that loading needs.
void removePathsFromConfig(const std::string& name, SideFile& file, LocalPaths& found) {
    const std::string text = contentsOf(file);
    if (!contains(text, "\"/") && !contains(text, "\"~/") && !contains(text, ":\\\\") && !contains(text, ":/")) {
        return;
    }
    Json config = parseJsonObject<Json>(text, file.source);
    const bool recordsFiles = name == adapterConfigFileName || name.ends_with("tokenizer_config.json");
    bool isChanged = false;
    for (std::vector<Json*> open{&config}; !open.empty();) {
        Json& object = *open.back();
        open.pop_back();
        for (const auto& item : object.items()) {
            Json& value = item.value();
            const std::string path = asText(&value);
            const bool namesModel = isOneOf(item.key(), {"_name_or_path", "name_or_path", "base_model_name_or_path"});
            if (value.is_object()) {
                open.push_back(&value);
            } else if (isLocalPath(path) && (namesModel || (recordsFiles && item.key().ends_with("_file")))) {
                value = namesModel ? Json(publicNameOf(path)) : Json();
                found.insert(path);
                isChanged = true;
            }
        }
    }
    if (isChanged) {
        file.text = jsonText(config);
    }
}

/// Trainers write the base's path into the card's header, also where no config keeps it.
void addBasesOfCard(const std::string& card, LocalPaths& found) {
    constexpr std::string_view key = "base_model: ";
    for (const std::string& line : split(card, '\n')) {
        const std::string path = line.starts_with(key) ? line.substr(key.size(), line.find('\r') - key.size()) : "";
        if (isLocalPath(path)) {
            found.insert(path);
        }
    }
}

std::string cardWithoutPaths(const std::string& card, const LocalPaths& paths) {
    std::vector<std::string> lines;
    int rules = 0;
    for (std::string& line : split(card, '\n')) {
        rules += line.starts_with("---") ? 1 : 0;
        bool namesLocalModel = false;
        for (const std::string& path : paths) {
            const std::string name = publicNameOf(path);
            for (size_t at = line.find(path); at != std::string::npos; at = line.find(path, at + name.size())) {
                line.replace(at, path.size(), name);
                namesLocalModel = namesLocalModel || name.starts_with('.');
            }
        }
        // The Hub refuses a card whose header names a base that is not one of its models.
        if (!namesLocalModel || rules != 1 || !card.starts_with("---")) {
            lines.push_back(std::move(line));
        }
    }
    return join(lines, "\n");
}

} // namespace

void removeLocalPaths(Container& container) {
    LocalPaths found;
    for (auto& [name, file] : container.sideFiles) {
        if ((name.ends_with("config.json") || name == pipelineIndexFileName) && isLoadedFile(name)) {
            removePathsFromConfig(name, file, found);
        }
    }
    const auto card = container.sideFiles.find("README.md");
    if (card == container.sideFiles.end() || !isModelDocument(card->first, card->second)) {
        return;
    }
    const std::string text = contentsOf(card->second);
    addBasesOfCard(text, found);
    if (!found.empty()) {
        card->second.text = cardWithoutPaths(text, found);
    }
}

void removeLocalPathsFromMetadata(Container& container) {
    for (auto& entry : container.metadata) {
        if (isLocalPath(entry.second)) {
            entry.second = publicNameOf(entry.second);
        }
    }
}

} // namespace ws
