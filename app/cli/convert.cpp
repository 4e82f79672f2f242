#include "editing.h"

#include "formats/folder_names.h"

namespace ws::cli {
namespace {

std::pair<std::string, std::string> sidesOf(const std::string& option, const std::string& text) {
    const size_t sign = text.find('=');
    if (sign == std::string::npos) {
        fail<UsageError>("{} takes two parts joined by '=', not '{}'.", option, text);
    }
    return {text.substr(0, sign), text.substr(sign + 1)};
}

/// Copies, since GCC 12 sees uninitialised reads in moving a step.
void append(Recipe& recipe, const Edit& edit) {
    recipe.steps.emplace_back().edit = edit;
}

/// `file` is empty for the safetensors metadata.
void addMetadataSteps(Recipe& recipe, const Arguments& arguments, const std::string& suffix, const std::string& file) {
    for (const std::string& key : arguments.list("--unset" + suffix)) {
        append(recipe, MetadataStep{file, key, "", true});
    }
    for (const std::string& text : arguments.list("--set" + suffix)) {
        const auto [key, value] = sidesOf("--set" + suffix, text);
        append(recipe, MetadataStep{file, key, value});
    }
}

/// Whatever takes names or numbers runs before they change, so it takes those that `inspect` lists.
void convert(Job& job, const Arguments& arguments) {
    Recipe recipe;
    for (const std::string& adapter : arguments.list("--merge")) {
        append(recipe, MergeStep{adapter});
    }
    if (arguments.has("--drop") || arguments.has("--drop-optimizer")) {
        append(recipe, DropStep{arguments.has("--drop-optimizer"), {arguments.list("--drop"), {}}});
    }
    if (arguments.has("--dtype")) {
        append(recipe, CastStep{CastStep::parseType(arguments.text("--dtype"))});
    }
    if (arguments.has("--drop-layers")) {
        append(recipe, DropLayersStep{join(arguments.list("--drop-layers"), ",")});
    }
    for (const std::string& prefix : arguments.list("--strip-prefix")) {
        append(recipe, RenameStep{prefix, ""});
    }
    for (const std::string& text : arguments.list("--rename")) {
        const auto [from, to] = sidesOf("--rename", text);
        append(recipe, RenameStep{from, to});
    }
    addMetadataSteps(recipe, arguments, "", "");
    addMetadataSteps(recipe, arguments, "-config", configFileName);
    runRecipe(job, arguments, recipe);
}

} // namespace

Command convertCommand() {
    constexpr auto repeated = Option::Count::Repeated;
    return {"convert", "Write a model in another format, or with tensors merged, dropped or renamed",
            "convert model.pt -o model.safetensors --dtype bf16",
            editingOptions({
                {"--merge", "ADAPTER", "Merge a LoRA adapter into the model (repeatable)", repeated},
                {"--drop", "GLOB", "Leave out the tensors that match (repeatable)", repeated},
                {"--drop-optimizer", "", "Leave out the optimizer's state"},
                Option{"--dtype", "TYPE", "Cast floats, and decode packed weights, to f32, f16 or bf16"}.offering(
                    {"f32", "f16", "bf16"}),
                {"--drop-layers", "LIST", "Drop layers such as 4,6-8,-1, and update the config", repeated},
                {"--strip-prefix", "PREFIX", "Take a prefix off the names (repeatable)", repeated},
                {"--rename", "FROM=TO", "Replace a prefix of the names (repeatable)", repeated},
                {"--unset", "KEY", "Remove a key of the safetensors metadata (repeatable)", repeated},
                {"--set", "KEY=VALUE", "Set a key of the safetensors metadata (repeatable)", repeated},
                {"--unset-config", "KEY", "Remove a key of config.json (repeatable)", repeated},
                {"--set-config", "KEY=VALUE", "Set a key of config.json to JSON or text (repeatable)", repeated},
            }),
            convert};
}

} // namespace ws::cli
