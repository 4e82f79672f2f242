#include "formats/model_files.h"

#include "base/paths.h"
#include "formats/folder_names.h"
#include "formats/meta.h"
#include "formats/side_files.h"

#include <set>

namespace ws {
namespace {

/// Discarded if the file is missing or is not JSON. It then names nothing that a loader could find.
SortedJson listingAt(const fs::path& path) {
    return SortedJson::parse(isFile(path) ? readTextFile(path) : "", nullptr, false);
}

/// `key` of each stage in modules.json.
std::vector<std::string> stageFields(const SortedJson& stages, const char* key) {
    std::vector<std::string> fields;
    for (size_t stage = 0; stages.is_array() && stage < stages.size(); ++stage) {
        fields.push_back(asText(member(stages[stage], key)));
    }
    return fields;
}

/// The classes that a config has loaded from code, such as "modeling_x.XModel".
std::vector<std::string> classesNamedBy(const std::string& name, const SideFile& file) {
    if (name == stageListFileName) {
        return stageFields(SortedJson::parse(contentsOf(file), nullptr, false), "type");
    }
    const std::string text = name.ends_with("config.json") ? contentsOf(file) : "";
    if (!contains(text, "\"auto_map\"") && !contains(text, "\"custom_pipelines\"")) {
        return {};
    }
    const auto config = parseJsonObject<SortedJson>(text, file.source);
    std::vector<std::string> classes;
    const SortedJson leaves = config.flatten();
    for (const auto& [pointer, value] : leaves.items()) {
        if (contains(pointer, "/auto_map/") || pointer.starts_with("/custom_pipelines/")) {
            classes.push_back(asText(&value));
        }
    }
    return classes;
}

/// The files that "from .a import b" and "from . import a, b" may mean.
std::vector<std::string> importsOf(std::string line) {
    std::ranges::replace_if(line, [](char letter) { return contains(",()\t\r", {&letter, 1}); }, ' ');
    std::vector<std::string> words = split(line, ' ');
    std::erase(words, "");
    if (words.size() < 4 || words[0] != "from" || !words[1].starts_with('.')) {
        return {};
    }
    std::vector<std::string> files =
        words[1] == "." ? std::vector(words.begin() + 3, words.end()) : std::vector{words[1].substr(1)};
    for (std::string& file : files) {
        file += ".py";
    }
    return files;
}

/// The files that Python code imports, and those that a tokenizer's code lists as its vocabulary.
std::vector<std::string> filesNamedByCode(const std::string& code) {
    std::vector<std::string> names;
    bool listsVocabulary = false;
    for (std::string& line : split(code, '\n')) {
        std::ranges::move(importsOf(line), std::back_inserter(names));
        listsVocabulary = listsVocabulary || (contains(lowerCase(line), "vocab_files_names") && contains(line, "{"));
        if (listsVocabulary) {
            std::ranges::replace(line, '\'', '"');
            std::ranges::move(split(line, '"'), std::back_inserter(names));
            listsVocabulary = !contains(line, "}");
        }
    }
    return names;
}

void addNamedCode(const Container& container, SideFiles& own) {
    std::vector<std::string> wanted;
    for (const auto& [name, file] : own) {
        for (const std::string& type : classesNamedBy(name, file)) {
            const size_t dashes = type.rfind("--"); // A repository's name may stand before them.
            const std::string local = dashes == std::string::npos ? type : type.substr(dashes + 2);
            wanted.push_back((fs::path(name).parent_path() / local.substr(0, local.rfind('.'))).string() + ".py");
        }
    }
    while (!wanted.empty()) {
        const std::string name = std::move(wanted.back());
        wanted.pop_back();
        const SideFile* file = sideFile(container, name);
        if (file != nullptr && own.emplace(name, *file).second && name.ends_with(".py")) {
            std::ranges::move(filesNamedByCode(contentsOf(*file)), std::back_inserter(wanted));
        }
    }
}

} // namespace

std::map<std::string, std::string> pipelineClassesOf(const fs::path& folder) {
    const SortedJson index = listingAt(folder / pipelineIndexFileName);
    std::map<std::string, std::string> classes;
    for (auto entry = index.begin(); index.is_object() && entry != index.end(); ++entry) {
        // A component that the pipeline lacks is [null, null].
        if (entry->is_array() && entry->size() >= 2 && entry->at(1).is_string() && !entry.key().starts_with('_') &&
            staysInFolder(entry.key())) {
            classes[entry.key()] = asText(&entry->at(1));
        }
    }
    return classes;
}

std::string_view componentFolderOf(const Container& container, std::string_view name) {
    for (const std::string& folder : container.components) {
        if (name.size() > folder.size() && name.starts_with(folder) && name[folder.size()] == '.') {
            return folder;
        }
    }
    return "";
}

std::vector<std::string> modelSubfoldersOf(const fs::path& folder) {
    std::vector<std::string> stages = stageFields(listingAt(folder / stageListFileName), "path");
    // A router lists stages of its own.
    for (const std::string& stage : std::vector(stages)) {
        const SortedJson router = staysInFolder("./" + stage) && !stage.starts_with('/')
                                      ? listingAt(folder / stage / "router_config.json")
                                      : SortedJson();
        if (const SortedJson* types = member(router, "types"); types != nullptr && types->is_object()) {
            for (const auto& route : types->items()) {
                stages.push_back((fs::path(stage) / route.key()).string());
            }
        }
    }
    for (const auto& component : pipelineClassesOf(folder)) {
        stages.push_back(component.first);
    }
    std::vector<std::string> subfolders{chatTemplatesFolderName};
    for (const std::string& stage : stages) {
        const fs::path normal = (fs::path(stage) / "").lexically_normal().parent_path();
        if (staysInFolder(stage) && !normal.empty() && normal != ".") {
            subfolders.push_back(normal.string());
        }
    }
    return subfolders;
}

bool isLoadedFile(const fs::path& relative) {
    const std::string name = relative.filename().string();
    if (relative.parent_path() == chatTemplatesFolderName) {
        return name.ends_with(".jinja");
    }
    return isStandardSideFileName(name) || isStandardWeightsName(name) || isAdapterWeightsName(name) ||
           (relative.has_parent_path() && name.ends_with("_config.json"));
}

bool isModelDocument(const std::string& name, const SideFile& file) {
    if (!isDocumentName(name)) {
        return false;
    }
    // The Hugging Face cache and git-annex link each file to one that is named by its hash.
    const fs::path target = realPath(file.source);
    return isDocumentName(target.filename().string()) || target.parent_path().filename() == "blobs" ||
           contains(target.string(), "/annex/objects/");
}

SideFiles ownSideFiles(const Container& container) {
    SideFiles own;
    for (const auto& [name, file] : container.sideFiles) {
        // A file that a step wrote is wanted, whatever its name. Meta's settings are only held in memory.
        const bool isEdited = file.text && name != metaParamsFileName;
        if (isEdited || isLoadedFile(name) || isModelDocument(name, file)) {
            own.emplace(name, file);
        }
    }
    addNamedCode(container, own);
    return own;
}

std::vector<std::string> otherNamesInFolder(const Container& container, const SideFiles& written) {
    if (!container.isFolder) {
        return {};
    }
    const fs::path folder = isFolder(container.path) ? container.path : folderOf(container.path);
    std::set<std::string> known{container.shardIndex.filename().string(), ".git", ".cache"};
    for (const InputFilePtr& file : container.weightFiles) {
        known.insert(file->path().lexically_relative(folder).string());
    }
    std::set<std::string> subfolders{""};
    for (const auto& entry : written) {
        known.insert(entry.first);
        for (fs::path above = fs::path(entry.first).parent_path(); !above.empty(); above = above.parent_path()) {
            known.insert(*subfolders.insert(above.string()).first);
        }
    }
    std::vector<std::string> others;
    for (const std::string& subfolder : subfolders) {
        std::error_code absent;
        for (const std::string& entry : listFolder(folder / subfolder, absent)) {
            if (const std::string name = (fs::path(subfolder) / entry).string();
                !known.contains(name) && !name.ends_with(".index.json")) {
                others.push_back(isFolder(folder / name) ? name + "/" : name);
            }
        }
    }
    std::ranges::sort(others, naturalLess);
    return others;
}

} // namespace ws
