#include "command.h"
#include "output.h"

#include "analysis/listing/listing.h"
#include "export/destination.h"
#include "export/writer.h"
#include "model/adapter/lora.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

ModelPtr openMerged(Job& job, const Arguments& arguments) {
    if (arguments.has("--stored")) {
        fail<UsageError>("No file stores a merged tensor; leave out --stored or --base.");
    }
    const ModelPtr adapter = openModel(job, arguments.text("PATH"));
    requireApartFromSource(adapter->container, arguments.text("--output"));
    ModelPtr merged = withAdapterMerged(job, *adapter, *openModel(job, arguments.text("--base")));
    warnOfAll(merged->container.warnings);
    return merged;
}

void dump(Job& job, const Arguments& arguments) {
    const ModelPtr opened =
        arguments.has("--base") ? openMerged(job, arguments) : openAndWarn(job, arguments.text("PATH"));
    const ModelPtr model = arguments.has("--stored") ? asStored(*opened) : opened;
    const Weight& weight = model->require(arguments.text("TENSOR"));
    if (weight.isNested()) {
        spdlog::warn("'{}' is nested, so its components are written end to end; `inspect --json` gives their shapes.",
                     weight.name);
    }
    dumpWeight(job, *model, weight, arguments.text("--output"), arguments.has("--force"));
}

} // namespace

Command dumpCommand() {
    return {"dump",
            "Write one tensor's decoded values as a NumPy file",
            "dump distilbert/distilgpt2 transformer.wpe.weight -o positions.npy",
            {pathOption,
             tensorOption,
             {"-o,--output", "FILE.npy", "The file to write", Option::Count::Required},
             {"--base", "PATH", "The model to merge a LoRA adapter into; TENSOR is then a name of that model"},
             storedOption,
             forceOption,
             threadsOption},
            dump};
}

} // namespace ws::cli
