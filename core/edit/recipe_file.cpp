#include "edit/recipe_file.h"

#include "edit/fields.h"

#include <array>

namespace ws {
namespace {

constexpr std::string_view formatName = "weightscope-recipe";
constexpr int64_t formatVersion = 1;
constexpr std::array<std::string_view, 5> targetNames{"source", "folder", "safetensors", "pytorch", "gguf"};

template <size_t Index = 0>
Edit readEdit(const std::string& kind, Fields& fields) {
    if constexpr (Index == std::variant_size_v<Edit>) {
        fail("the step \"{}\" is not known; check its spelling, or update Weightscope.", kind);
    } else {
        std::variant_alternative_t<Index, Edit> edit;
        if (kind != edit.kind) {
            return readEdit<Index + 1>(kind, fields);
        }
        edit.read(fields);
        return edit;
    }
}

Step readStep(const Json& object, size_t number) {
    try {
        Fields fields(object);
        Step step{readEdit(fields.text("step").value_or(""), fields), fields.flag("enabled").value_or(true)};
        fields.requireAllRead();
        return step;
    } catch (const Error& error) {
        fail("in step {}, {}", number, error.what());
    }
}

Recipe readRecipe(const Json& document) {
    Fields fields(document);
    const Json* steps = fields.list("steps");
    const int64_t version = fields.integer("version").value_or(0);
    if (fields.text("format") != formatName || version < 1 || steps == nullptr) {
        fail("it is not a Weightscope recipe; use a file that --save-recipe or the window wrote.");
    }
    if (version > formatVersion) {
        fail("the recipe has version {}, and this Weightscope reads up to {}; update Weightscope.", version,
             formatVersion);
    }
    Recipe recipe;
    const std::string target = fields.text("target").value_or("source");
    const auto* known = std::ranges::find(targetNames, target);
    if (known == targetNames.end()) {
        fail("the target '{}' is not known; use source, folder, safetensors, pytorch or gguf.", target);
    }
    recipe.target = static_cast<Target>(known - targetNames.begin());
    recipe.keepsMasks = fields.flag("keep_masks").value_or(false);
    fields.requireAllRead();
    for (const Json& step : *steps) {
        recipe.steps.push_back(readStep(step, recipe.steps.size() + 1));
    }
    recipe.validate();
    return recipe;
}

} // namespace

std::string recipeText(const Recipe& recipe) {
    Json steps = Json::array();
    for (const Step& step : recipe.steps) {
        Json object;
        std::visit(
            [&](const auto& edit) {
                object["step"] = edit.kind;
                edit.write(object);
            },
            step.edit);
        if (!step.enabled) {
            object["enabled"] = false;
        }
        steps.push_back(std::move(object));
    }
    Json document{{"format", formatName},
                  {"version", formatVersion},
                  {"target", targetNames[static_cast<size_t>(recipe.target)]}};
    if (recipe.keepsMasks) {
        document["keep_masks"] = true;
    }
    document["steps"] = std::move(steps);
    return jsonText(document);
}

Recipe parseRecipe(std::string_view text, const fs::path& path) {
    const Json document = parseJsonObject<Json>(text, path);
    try {
        return readRecipe(document);
    } catch (const Error& error) {
        failAt(path, "{}", error.what());
    }
}

Recipe loadRecipe(const fs::path& path) {
    return parseRecipe(readTextFile(path), path);
}

} // namespace ws
