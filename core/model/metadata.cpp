#include "model/metadata.h"

#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/meta.h"
#include "formats/pytorch/saved_values.h"
#include "formats/shards.h"

#include "formats/side_files.h"
#include <array>

namespace ws {
namespace {

constexpr size_t mostEntries = 100'000;
constexpr uintmax_t largestSideFile = 16'000'000;

std::string compactText(const Json& value, int64_t length = 0);

std::string arrayText(const Json& array, int64_t length) {
    constexpr size_t longestWhole = 64;
    constexpr size_t firstItems = 16;
    const size_t shown = array.size() > longestWhole ? firstItems : array.size();
    std::string text = "[";
    for (size_t index = 0; index < shown; ++index) {
        text.append(index > 0 ? "," : "").append(compactText(array[index]));
    }
    length = std::max(length, std::ssize(array));
    return text + (static_cast<int64_t>(shown) < length ? "] … of " + countOf(length, "item") : "]");
}

/// `length` is that of an array of which `value` has only the start.
std::string compactText(const Json& value, int64_t length) {
    if (value.is_array()) {
        return arrayText(value, length);
    }
    if (value.is_object()) {
        std::vector<std::string> members;
        members.reserve(value.size());
        for (const auto& [key, inner] : value.get_ref<const Json::object_t&>()) {
            members.push_back(compactText(key) + ":" + compactText(inner));
        }
        return "{" + join(members, ",") + "}";
    }
    // This gives back the NaN and Infinity of a parsed file.
    std::string text = jsonText(value);
    text.pop_back();
    return text;
}

void addFlattened(MetadataSection& section, const std::string& key, const Json& value, int64_t length = 0) {
    if (section.entries.size() >= mostEntries) {
        section.entries.resize(mostEntries + 1, {"…", "The rest is left out, since the values are too many."});
    } else if (value.is_object() && !value.empty()) {
        for (const auto& [name, inner] : value.get_ref<const Json::object_t&>()) {
            addFlattened(section, savedValueKey(key.empty() ? name : fmt::format("{}.{}", key, name)), inner);
        }
    } else {
        // A parsed NaN is a string that starts with a zero byte.
        const std::string text = asText(&value);
        const bool isText = value.is_string() && !text.starts_with('\0');
        section.entries.push_back({asUtf8(key), isText ? asUtf8(text) : compactText(value, length)});
    }
}

/// Keeps the first failure as the section's problem.
template <typename Read>
void tryReading(MetadataSection& section, const Read& read) {
    try {
        read();
    } catch (const Error& error) {
        if (section.problem.empty()) {
            section.problem = asUtf8(error.what());
        }
    }
}

void addSavedValues(Job& job, MetadataSection& section, const std::vector<Property>& values) {
    for (const Property& saved : values) {
        job.throwIfCancelled();
        tryReading(section,
                   [&] { addFlattened(section, saved.key, saved.whole ? saved.whole() : saved.value, saved.length); });
    }
}

void addJsonFile(MetadataSection& section, std::string_view text, const fs::path& path) {
    // Some files, such as modules.json, are one array.
    const size_t start = text.find_first_not_of(" \t\r\n");
    if (start != std::string_view::npos && text[start] == '[') {
        addFlattened(section, "", parseJsonObject<Json>(fmt::format(R"({{"items":{}}})", text), path));
    } else if (const Json document = parseJsonObject<Json>(text, path); !document.empty()) {
        addFlattened(section, "", document);
    }
}

MetadataSection sideFileSection(const std::string& name, const SideFile& file) {
    MetadataSection section{asUtf8(name), {}, {}};
    tryReading(section, [&] {
        const std::string text = contentsOf(file);
        if (name.ends_with(".json")) {
            addJsonFile(section, text, file.source);
        } else {
            section.entries.push_back({"chat_template", asUtf8(text)});
        }
    });
    return section;
}

void addOwnSections(Job& job, const Container& container, std::vector<MetadataSection>& sections) {
    if (!container.properties.empty()) {
        MetadataSection& section = sections.emplace_back(MetadataSection{"GGUF keys", {}, {}});
        for (const Property& property : container.properties) {
            addFlattened(section, property.key, property.value, property.length);
        }
    }
    if (!container.savedValues.empty()) {
        addSavedValues(job, sections.emplace_back(MetadataSection{"Saved values", {}, {}}), container.savedValues);
    }
    if (!container.metadata.empty()) {
        MetadataSection& section = sections.emplace_back(MetadataSection{"File metadata", {}, {}});
        for (const auto& [key, value] : container.metadata) {
            section.entries.push_back({asUtf8(key), asUtf8(value)});
        }
    }
}

bool isSmallSettingsFile(const std::string& name, const SideFile& file) {
    if (!name.ends_with(".json") ||
        isOneOf(name, {"tokenizer.json", "vocab.json", "added_tokens.json", "tekken.json", "normalizer.json"})) {
        return false;
    }
    std::error_code unreadable; // Reading the file reports the cause.
    return fs::file_size(file.source, unreadable) <= largestSideFile || unreadable;
}

void addTrainingArguments(Job& job, const Container& container, std::vector<MetadataSection>& sections) {
    constexpr const char* name = "training_args.bin";
    if (container.weightFiles.empty()) {
        return;
    }
    const fs::path& weights = container.weightFiles.front()->path();
    const fs::path path = folderOf(weights) / name;
    if (isMissing(path) || weights.filename() == name) {
        return;
    }
    MetadataSection& section = sections.emplace_back(MetadataSection{name, {}, {}});
    tryReading(section, [&] {
        Checkpoint arguments;
        readWeightFile(job, path, arguments);
        addSavedValues(job, section, arguments.container.savedValues);
        if (!arguments.container.damage.empty()) {
            throw Error(arguments.container.damage.front());
        }
    });
}

} // namespace

std::vector<MetadataSection> metadataOf(Job& job, const Model& model) {
    const Container& container = model.container;
    std::vector<MetadataSection> sections;
    const auto addIfPresent = [&](const std::string& name) {
        job.throwIfCancelled();
        if (const SideFile* file = sideFile(container, name)) {
            sections.push_back(sideFileSection(name, *file));
        }
    };
    const std::array<std::string, 3> configs{configFileName, adapterConfigFileName, metaParamsFileName};
    std::ranges::for_each(configs, addIfPresent);
    addOwnSections(job, container, sections);
    const std::array<std::string, 4> usual{generationConfigFileName, "tokenizer_config.json",
                                           "preprocessor_config.json", "trainer_state.json"};
    std::ranges::for_each(usual, addIfPresent);
    for (const auto& [name, file] : container.sideFiles) {
        if (std::ranges::count(configs, name) + std::ranges::count(usual, name) == 0 &&
            isSmallSettingsFile(name, file)) {
            addIfPresent(name);
        }
    }
    addIfPresent("chat_template.jinja");
    addTrainingArguments(job, container, sections);
    return sections;
}

} // namespace ws
