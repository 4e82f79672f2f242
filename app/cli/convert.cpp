#include "editing.h"

namespace ws::cli {
namespace {

void convert(Job& job, const Arguments& arguments) {
    Recipe recipe;
    if (arguments.has("--dtype")) {
        recipe.steps.push_back({CastStep{CastStep::parseType(arguments.text("--dtype"))}});
    }
    runRecipe(job, arguments, recipe);
}

} // namespace

Command convertCommand() {
    return {"convert", "Write a model as safetensors, a PyTorch file or a transformers folder",
            "convert model.pt -o model.safetensors --dtype bf16",
            editingOptions({{"--dtype", "TYPE", "Cast floats, and decode packed weights, to f32, f16 or bf16"}}),
            convert};
}

} // namespace ws::cli
