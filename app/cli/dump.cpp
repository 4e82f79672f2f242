#include "command.h"
#include "output.h"

#include "export/writer.h"
#include "model/listing.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

void dump(Job& job, const Arguments& arguments) {
    const ModelPtr opened = openAndWarn(job, arguments.text("PATH"));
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
            "dump distilgpt2 transformer.wpe.weight -o positions.npy",
            {pathOption,
             tensorOption,
             {"-o,--output", "FILE.npy", "The file to write", Option::Count::Required},
             storedOption,
             forceOption,
             threadsOption},
            dump};
}

} // namespace ws::cli
