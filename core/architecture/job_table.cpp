#include "architecture/job_table.h"

#include "architecture/architecture.h"
#include "base/text.h"

namespace ws {
namespace {

std::string jobCells(const Family& family) {
    const Family& layers = family.hasLanguageModel() ? familyOf(asText(&family.fact("/language_model"))) : family;
    const Architecture architecture = Architecture::withDefaults(layers);
    const bool hasLayers = !layers.fact("/layer_list").is_null();
    const bool runs = isTrue(&family.fact("/engine"));
    const bool dropsLayers =
        hasLayers && layers.fact("/encoder_list").is_null() && layers.fact("/fixed_depth").is_null();
    const auto cell = [](bool works) { return works ? "yes" : "no"; };
    return fmt::format("{} | {} | {} | {} | {} | {}", cell(hasLayers),
                       architecture.holds("generates") ? "yes" : "has none", cell(dropsLayers),
                       architecture.keyOf("mlp").empty()   ? "no"
                       : !family.fact("/engine").is_null() ? "yes"
                                                           : "by weights",
                       runs || family.fact("/engine").is_null() ? cell(runs) : "on " + asText(&family.fact("/engine")),
                       cell(isTrue(&layers.fact("/gguf/translated"))));
}

} // namespace

std::string familyJobTable() {
    std::map<std::string, std::vector<std::string>, std::greater<>> rows;
    for (const Family* family : allFamilies()) {
        if (family->isDescribed()) {
            rows[jobCells(*family)].push_back(fmt::format("`{}`", family->modelType));
        }
    }
    std::string table = "| Family | Check shapes | Plan the cache | Drop layers | Narrow | Run | To GGUF |\n"
                        "|---|---|---|---|---|---|---|\n";
    for (const auto& [cells, families] : rows) {
        table += fmt::format("| {} | {} |\n", join(families, ", "), cells);
    }
    return table;
}

} // namespace ws
