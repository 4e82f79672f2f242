#include "command.h"
#include "model_report.h"
#include "output.h"

#include "analysis/listing/listing.h"
#include "analysis/statistics/scan.h"
#include "model/adapter/adapter.h"

namespace ws::cli {
namespace {

void inspect(Job& job, const Arguments& arguments) {
    const bool asCsv = arguments.has("--csv");
    if (asCsv && (arguments.has("--json") || arguments.has("--metadata"))) {
        fail<UsageError>("--csv gives the table of tensors alone; leave out --json and --metadata.");
    }
    ModelPtr model = openModel(job, arguments.text("PATH"));
    if (arguments.has("--base")) {
        model = withBase(*model, *openModel(job, arguments.text("--base")));
    }
    warnOfAll(model->container.warnings);
    ModelReport report{model, arguments.has("--stored") ? asStored(*model) : model, {}, arguments.has("--metadata")};
    if (arguments.has("--stats")) {
        ModelScan scan(report.listed);
        scan.run(job);
        for (size_t weight = 0; weight < report.listed->weights.size(); ++weight) {
            report.statistics.push_back(scan.find(weight) != nullptr ? std::optional(*scan.find(weight))
                                                                     : std::nullopt);
        }
    }
    if (arguments.has("--json")) {
        std::ranges::for_each(report.json(job), print);
    } else {
        print(asCsv ? report.csv() : report.text());
    }
    // The process ends here, and freeing 100,000 tensors one by one would be a twentieth of its time.
    [[maybe_unused]] static const ModelPtr* volatile const unfreed = new ModelPtr(model);
}

} // namespace

Command inspectCommand() {
    return {"inspect",
            "List a model's tensors and count its parameters",
            "inspect distilbert/distilgpt2 --stats",
            {pathOption,
             {"--base", "PATH", "The model that a PEFT adapter was trained on, to count the two together"},
             {"--stats", "", "Read the values, and give statistics for each tensor"},
             storedOption,
             {"--metadata", "", "Also give the file's own keys and values"},
             {"--csv", "", "Print the table of tensors as CSV"},
             jsonOption,
             threadsOption},
            inspect};
}

} // namespace ws::cli
