#include "models.h"

#include "support/fixtures.h"

#include "base/system.h"
#include "compute/backend.h"
#include "edit/recipe_file.h"
#include "export/writer.h"

#include <cmath>

namespace ws::test {

QStringList writeMonkeysModels() {
    Bench bench;
    const ModelPtr sample = openModel(bench.job, sampleModelFolder());
    const auto write = [&](const fs::path& path, const std::vector<Step>& steps) {
        const Recipe recipe{steps, targetOf(path)};
        const ExportPlan plan = planExport(applyRecipe(bench.job, *sample, recipe, cpuBackend()), recipe.target);
        writeExport(bench.job, *sample, plan, path, true);
    };
    const Step prune{PruneStep{{0.5}}};
    write("plain", {});
    write("nf4", {{QuantizeStep{"nf4"}}});
    write("q4.gguf", {{QuantizeStep{"q4_0"}}});
    write("pruned.pt", {prune});
    write("run/checkpoint-1", {});
    write("run/checkpoint-2", {prune});
    write("cut.safetensors", {});
    fs::resize_file("cut.safetensors", fs::file_size("cut.safetensors") / 2);
    writeSafetensors(bench.job, fs::absolute("odd.safetensors"),
                     {{"conv.weight", normalTensor({8, 3, 3, 3}, 1, DType::F16)},
                      {"empty.weight", tensorOf({0, 4}, {})},
                      {"large.weight", normalTensor({1024, 1024}, 2, DType::BF16)},
                      {"scalar", tensorOf({}, {1})},
                      {"spoilt.weight", tensorOf({2, 2}, {NAN, INFINITY, 0, 1})}});
    writeFile(fs::absolute("recipe.json"),
              recipeText({Recipe{{prune, {QuantizeStep{"q8_0"}}}}, RecipeOrigin::of(*sample)}));
    writeFile(fs::absolute("story.txt"), "The sky over the harbour was grey, and the boats stayed in.");
    return {"plain", "nf4", "q4.gguf", "pruned.pt", "run", "cut.safetensors", "odd.safetensors", "story.txt"};
}

} // namespace ws::test
