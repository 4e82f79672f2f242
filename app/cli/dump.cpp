#include "command.h"
#include "output.h"

#include "export/writer.h"

namespace ws::cli {
namespace {

void dump(Job& job, const Arguments& arguments) {
    const ModelPtr model = openAndWarn(job, arguments.text("PATH"));
    dumpWeight(job, *model, model->require(arguments.text("TENSOR")), arguments.text("--output"),
               arguments.has("--force"));
}

} // namespace

Command dumpCommand() {
    return {"dump",
            "Write one tensor's decoded values as a NumPy file",
            "dump distilgpt2 transformer.wpe.weight -o positions.npy",
            {pathOption,
             tensorOption,
             {"-o,--output", "FILE.npy", "The file to write", Option::Count::Required},
             forceOption,
             threadsOption},
            dump};
}

} // namespace ws::cli
