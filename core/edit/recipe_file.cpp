#include "edit/recipe_file.h"

#include "base/staging.h"
#include "edit/fields.h"
#include "formats/stores/stores.h"
#include "model/counts.h"

namespace ws {
namespace {

constexpr std::string_view formatName = "weightscope-recipe";
constexpr int64_t formatVersion = 1;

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

RecipeOrigin readOrigin(const Json& object) {
    Fields fields(object);
    RecipeOrigin origin{fields.text("name").value_or(""), fields.integer("parameters").value_or(0),
                        fields.text("path").value_or("")};
    fields.requireAllRead();
    return origin;
}

RecipeFile readRecipe(const Json& document) {
    Fields fields(document);
    const bool isOurs = fields.text("format") == formatName;
    const int64_t version = isOurs ? fields.integer("version").value_or(0) : 0;
    // First, since a newer version may lay out the rest in any way.
    if (version > formatVersion) {
        fail("the recipe has version {}, and this Weightscope reads up to {}; update Weightscope.", version,
             formatVersion);
    }
    const Json* steps = version > 0 ? fields.list("steps") : nullptr;
    if (steps == nullptr) {
        fail("it is not a Weightscope recipe; use a file that was saved as one.");
    }
    RecipeFile file;
    if (const Json* origin = fields.object("model")) {
        file.origin = readOrigin(*origin);
    }
    Recipe& recipe = file.recipe;
    recipe.target = parseTarget(fields.text("target").value_or("source"));
    recipe.keepsMasks = fields.flag("keep_masks").value_or(false);
    fields.requireAllRead();
    for (const Json& step : *steps) {
        recipe.steps.push_back(readStep(step, recipe.steps.size() + 1));
    }
    return file;
}

RecipeFile parse(std::string_view text, const fs::path& path, bool mustBeValid) {
    const Json document = parseJsonObject<Json>(text, path);
    try {
        RecipeFile file = readRecipe(document);
        if (mustBeValid) {
            file.recipe.validate();
        }
        return file;
    } catch (const Error& error) {
        failAt(path, "{}", error.what());
    }
}

} // namespace

RecipeOrigin RecipeOrigin::of(const Model& model) {
    return {printable(modelTitle(model.container.path)), countParameters(model).total};
}

std::string RecipeOrigin::doubtAbout(const Model& model) const {
    const RecipeOrigin here = of(model);
    if (parameters == here.parameters) {
        return {};
    }
    return fmt::format("The recipe was made for another model: {}, with {}, where {} has {}. Check that its steps "
                       "mean the same here.",
                       name, countOf(parameters, "parameter"), here.name, formatCount(here.parameters));
}

std::string recipeText(const RecipeFile& file) {
    const Recipe& recipe = file.recipe;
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
    Json document{{"format", formatName}, {"version", formatVersion}};
    if (file.origin) {
        document["model"] = {{"name", file.origin->name}, {"parameters", file.origin->parameters}};
        if (!file.origin->path.empty()) {
            document["model"]["path"] = file.origin->path;
        }
    }
    document["target"] = targetName(recipe.target);
    if (recipe.keepsMasks) {
        document["keep_masks"] = true;
    }
    document["steps"] = std::move(steps);
    return jsonText(document);
}

RecipeFile parseRecipe(std::string_view text, const fs::path& path) {
    return parse(text, path, true);
}

RecipeFile parseUnfinishedRecipe(std::string_view text, const fs::path& path) {
    return parse(text, path, false);
}

RecipeFile loadRecipe(const fs::path& path) {
    return parseRecipe(readTextFile(path), path);
}

void saveRecipe(const RecipeFile& file, const fs::path& path, bool replace) {
    const std::string text = recipeText(file);
    parseUnfinishedRecipe(text, path);
    writeTextFile(path, text, replace);
}

} // namespace ws
