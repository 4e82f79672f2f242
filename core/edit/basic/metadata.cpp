#include "edit/fields.h"
#include "edit/steps.h"
#include "model/config.h"
#include "model/dimensions.h"

namespace ws {
namespace {

/// Empty for plain text.
std::optional<Json> asJson(const std::string& text) {
    try {
        // Wrapped, so that it meets the limits of any other JSON and may be NaN or Infinity.
        const Json wrapped = parseJsonObject<Json>("{\"value\":[" + text + "]}", "");
        const Json& items = wrapped.front();
        return wrapped.size() == 1 && items.is_array() && items.size() == 1
                   ? std::optional<Json>(std::in_place, items.front())
                   : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

/// As text, Python's False would be true. A template's braces are no mistake.
bool looksLikeMistypedJson(const std::string& text) {
    return isOneOf(text, {"True", "False", "None"}) || text.starts_with('"') || text.starts_with("{\"") ||
           text.starts_with("{'") || (text.starts_with('[') && contains(text, ","));
}

void warnOfAbsence(Draft& draft, const MetadataStep& step) {
    draft.warnings.push_back(
        fmt::format("{} has no '{}' to remove.", step.file.empty() ? "The metadata" : step.file, step.key));
}

void requireJsonFile(const Model& model, const std::string& file) {
    std::vector<std::string> files;
    for (const auto& side : model.container.sideFiles) {
        if (side.first.ends_with(".json")) {
            files.push_back(side.first);
        }
    }
    if (std::ranges::find(files, file) == files.end()) {
        failAt(model.container.path, "it has no JSON file '{}'; {}.", file,
               files.empty() ? "open a model's folder, or export one" : "try " + listSome(files));
    }
}

/// The object that holds the step's key, and the key's last part. A key that has dots of its own is found too.
std::pair<Json*, std::string> holderOf(const Model& model, const MetadataStep& step, Json& document) {
    Json* holder = &document;
    std::string key = step.key;
    while (!holder->contains(key) && contains(key, ".")) {
        const std::string outer = key.substr(0, key.find('.'));
        key.erase(0, outer.size() + 1);
        holder = &(*holder)[outer];
        if (!holder->is_object() && !holder->is_null()) {
            failAt(model.container.path, "'{}' in {} has no keys of its own; set the whole of it.", outer, step.file);
        }
    }
    return {holder, key};
}

/// What of the config decides which tensors a loader expects.
auto structureOf(const Model& model) {
    std::map<Dimension, int64_t> sizes = statedDimensions(model);
    sizes.erase(Dimension::Alpha);
    sizes.erase(Dimension::ActiveExperts);
    // Only a learned table of positions depends on the context's length.
    if (std::ranges::none_of(model.weights, [](const Weight& weight) {
            return weight.role == Role::Embedding && !isTokenEmbeddingName(weight.name);
        })) {
        sizes.erase(Dimension::Context);
    }
    const Json config = readConfig(model);
    return std::tuple(sizes, configTiesHead(model), asText(member(config, "model_type")),
                      config.value("quantization_config", Json()));
}

void editFile(Draft& draft, const MetadataStep& step) {
    Model& model = draft.model;
    requireJsonFile(model, step.file);
    Json document = readConfig(model, step.file);
    const auto [holder, key] = holderOf(model, step, document);
    if (step.removes && !holder->contains(key)) {
        warnOfAbsence(draft, step);
        return;
    }
    if (step.removes) {
        holder->erase(key);
    } else if (const std::optional<Json> value = asJson(step.value)) {
        (*holder)[key] = *value;
    } else if (Json& place = (*holder)[key]; place.is_string() || place.is_null()) {
        place = step.value;
    } else {
        failAt(model.container.path,
               "'{}' in {} is a JSON {}, and '{}' is not JSON; mend it, or put it in double quotes to make it text.",
               step.key, step.file, place.type_name(), step.value);
    }
    const auto structure = structureOf(model);
    writeConfig(model, document, step.file);
    draft.fitsConfig = draft.fitsConfig && structureOf(model) == structure;
    if (step.file == configFileName) {
        draft.notes.emplace_back("The weights are not changed to fit an edited config; check the export.");
    }
}

} // namespace

std::string MetadataStep::summary() const {
    const std::string place = file.empty() ? "the metadata" : file;
    if (key.empty()) {
        return "Edit " + place;
    }
    return removes ? fmt::format("Remove {} from {}", key, place) : fmt::format("Set {} in {}", key, place);
}

void MetadataStep::validate() const {
    if (key.empty()) {
        fail<UsageError>("Give the key to {}.", removes ? "remove" : "set, and its value");
    }
    if (!isValidUtf8(key) || !isValidUtf8(value)) {
        fail<UsageError>("Metadata must be UTF-8 text; write the key and its value again.");
    }
    if (file.empty() && (key.starts_with("weightscope.") || (key == "format" && removes))) {
        fail<UsageError>("'{}' says how the file is to be read, so the export sets it; choose another key.", key);
    }
    if (file.empty() || removes) {
        return;
    }
    if (contains("." + key + ".", "..")) {
        fail<UsageError>("'{}' is not a key; write one such as use_cache or rope_parameters.rope_theta.", key);
    }
    if (value.empty()) {
        fail<UsageError>(R"(Give a value for '{}', such as 4096, true or "".)", key);
    }
    if (looksLikeMistypedJson(value) && !asJson(value)) {
        fail<UsageError>("'{}' is not JSON, which has true, false, null and double quotes; mend it, or put it in "
                         "double quotes to make it text.",
                         value);
    }
}

void MetadataStep::write(Json& object) const {
    if (!file.empty()) {
        object["file"] = file;
    }
    object["key"] = key;
    if (!removes || !value.empty()) {
        object["value"] = value;
    }
    if (removes) {
        object["remove"] = true;
    }
}

void MetadataStep::read(Fields& fields) {
    file = fields.text("file").value_or("");
    key = fields.text("key").value_or("");
    value = fields.text("value").value_or("");
    removes = fields.flag("remove").value_or(false);
}

void MetadataStep::describe(Draft& draft) const {
    std::map<std::string, std::string>& metadata = draft.model.container.metadata;
    if (!file.empty()) {
        editFile(draft, *this);
    } else if (!removes) {
        metadata[key] = value;
    } else if (metadata.erase(key) == 0) {
        warnOfAbsence(draft, *this);
    }
}

} // namespace ws
