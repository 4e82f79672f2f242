#include "output.h"
#include "running.h"

#include "analysis/listing/listing.h"
#include "base/staging.h"
#include "export/destination.h"
#include "export/preview.h"
#include "study/diagram/diagram.h"

namespace ws::cli {
namespace {

Json blockJson(const Model& model, const StructureBlock& block) {
    Json json{{"label", asUtf8(block.label)},
              {"repeats", block.repeats},
              {"beside", block.link == FlowLink::Beside || block.link == FlowLink::Shortcut},
              {"parameters", block.parameters},
              {"bytes", block.bytes},
              {"operations", block.operations ? Json(*block.operations) : Json()}};
    if (block.experts > 0) {
        json["experts"] = block.experts;
    }
    if (block.isModule() && !block.instances.front().empty()) {
        const Weight& main = model.weights[block.instances.front().front()];
        json.update({{"tensor", asUtf8(main.name)}, {"shape", main.values->shape()}, {"tied", block.isTied}});
    }
    for (const StructureBlock& child : block.children) {
        json["blocks"].push_back(blockJson(model, child));
    }
    return json;
}

void addBlockRows(const ModelStructure& structure, const StructureBlock& parent, const std::string& indent,
                  Table& table) {
    for (const StructureBlock& block : parent.children) {
        table.addRow({indent + block.label + (block.repeats > 1 ? fmt::format(" × {}", block.repeats) : ""),
                      block.shape, block.isTied ? "tied" : formatCount(block.parameters),
                      block.isTied ? "" : formatPercent(block.parameters, structure.root.parameters),
                      block.isTied ? "" : formatBytes(block.bytes),
                      block.operations > 0 ? formatShortCount(block.operations.value_or(0)) : ""});
        addBlockRows(structure, block, indent + "  ", table);
    }
}

ColourBy colouringFrom(const Arguments& arguments) {
    const auto* found = std::ranges::find(colourByNames, arguments.text("--colour", "part"));
    if (found == colourByNames.end()) {
        fail<UsageError>("--colour takes one of {}.", fmt::join(colourByNames, ", "));
    }
    const auto by = static_cast<ColourBy>(found - colourByNames.begin());
    const bool isOfFile = by == ColourBy::Health || by == ColourBy::ExpertUse;
    for (const auto& [isWrong, message] :
         {std::pair{arguments.has("--colour") && !arguments.has("--output"),
                    "--colour is for the diagram; give -o FILE.svg."},
          {by == ColourBy::Damage && !arguments.has("--recipe"),
           "--colour damage shows what a recipe does; give --recipe."},
          {isOfFile && arguments.has("--recipe"), "This colouring describes the model as it is; leave out --recipe."},
          {by != ColourBy::ExpertUse && arguments.has("--text"), "--text is for --colour use."}}) {
        if (isWrong) {
            fail<UsageError>("{}", message);
        }
    }
    return by;
}

ShadingSources measureFor(Job& job, ColourBy by, const Arguments& arguments, const ModelPtr& source,
                          const Model* edited) {
    ShadingSources sources;
    if (by == ColourBy::Health) {
        sources.findings = std::make_shared<const std::vector<Finding>>(checkHealth(job, *source));
    } else if (by == ColourBy::ExpertUse) {
        sources.expertCounts = std::make_shared<const ExpertCounts>(
            countExpertUse(job, *source, textFrom(arguments), runSettingsFrom(arguments)));
    } else if (by == ColourBy::Sparsity || by == ColourBy::Damage) {
        const auto scan = std::make_shared<ModelScan>(source);
        scan->run(job);
        sources.survey = {source, scan};
        if (edited != nullptr) {
            sources.survey.changes = std::make_shared<const std::vector<std::optional<Change>>>(
                changesIn(*source, *source, previewExport(job, *source, *edited, Coverage::EditedWeights)));
        }
    }
    return sources;
}

void showStructure(Job& job, const Arguments& arguments) {
    const ColourBy by = colouringFrom(arguments);
    const fs::path output = arguments.text("--output");
    if (!output.empty() && lowerCase(output.extension().string()) != ".svg") {
        fail<UsageError>("The diagram is written as SVG; give a name that ends in .svg.");
    }
    const ModelPtr source = openAndWarn(job, arguments.text("PATH"));
    const Recipe recipe =
        arguments.has("--recipe") ? recipeFor(*source, loadRecipe(arguments.text("--recipe"))) : Recipe();
    if (!output.empty()) {
        requireApartFromSource(source->container, output);
        requireApartFromInputs(recipe.inputs(), output);
        requireWritableFile(output, arguments.has("--force"));
    }
    std::optional<Model> edited;
    if (arguments.has("--recipe")) {
        edited = editedBy(job, *source, recipe, arguments);
    }
    const StructurePtr structure =
        structureOf(job, edited ? withEdits(*source, *source, *edited) : source, !arguments.has("--every-layer"));
    if (!output.empty()) {
        const BlockShading shading(structure, by, measureFor(job, by, arguments, source, edited ? &*edited : nullptr));
        writeTextFile(output, Diagram(structure, shading, {}, usualDiagramWidth).svg(), arguments.has("--force"));
    }
    if (arguments.has("--json")) {
        Json json{{"operations_per", structure->operationsPer}, {"order_inferred", structure->isOrderInferred}};
        json.update(blockJson(*structure->model, structure->root));
        printJson(json);
    } else if (!output.empty()) {
        print(fmt::format("Wrote {}.\n", printable(output.string())));
    } else {
        Table table{"llrrrr", {"Block", "Shape", "Parameters", "Share", "Size", "Operations"}};
        addBlockRows(*structure, structure->root, "", table);
        print(fmt::format("{}\n{}.\nA block's figures are totals over its repeats.{}\n", table.text(),
                          structure->figuresOf(structure->root),
                          structure->isOrderInferred ? " The order is inferred from the tensors' names." : ""));
    }
}

} // namespace

Command structureCommand() {
    return {
        "structure",
        "Show a model's blocks in the order that data flows, or draw them as SVG",
        "structure distilbert/distilgpt2",
        {pathOption,
         {"-o,--output", "FILE", "The .svg file to draw the diagram in"},
         Option{"--colour", "BY", "part, type, size, health, sparsity, damage, or use of the experts (default: part)"}
             .offering({colourByNames.begin(), colourByNames.end()}),
         {"--every-layer", "", "Do not fold repeated layers into one"},
         {"--recipe", "FILE", "Show the model after this recipe"},
         {"--text", "FILE", "The text that the experts' use is counted on (default: a short built-in one)"},
         deviceOption,
         forceOption,
         jsonOption,
         threadsOption},
        showStructure};
}

} // namespace ws::cli
