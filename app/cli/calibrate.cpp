#include "editing.h"
#include "output.h"

#include "base/text.h"
#include "export/importance_export.h"

namespace ws::cli {
namespace {

void calibrate(Job& job, const Arguments& arguments) {
    CalibrationSettings settings = calibrationFrom(arguments);
    settings.isTextOnly = !settings.text.empty();
    const fs::path output = arguments.text("--output");
    const ModelPtr model = openAndWarn(job, arguments.text("PATH"));
    const WrittenImportance written = exportImportance(job, *model, {}, settings, arguments.text("--device", "auto"),
                                                       output, arguments.has("--force"));
    warnOfAll(written.warnings);
    if (arguments.has("--json")) {
        printJson({{"tensors", written.tensors}, {"tokens", written.tokens}, {"hash", written.hash}});
    } else {
        print(printable(written.summary) + "\n");
    }
}

} // namespace

Command calibrateCommand() {
    return {"calibrate",
            "Write an importance matrix, for quantize --imatrix or llama-quantize",
            "calibrate distilbert/distilgpt2 -o imatrix.gguf",
            {pathOption,
             {"-o,--output", "FILE", "The .gguf file to write", Option::Count::Required},
             {"--text", "FILE", "The text to calibrate on (default: the model's own)"},
             calibrationContextOption,
             deviceOption,
             forceOption,
             jsonOption,
             threadsOption},
            calibrate};
}

} // namespace ws::cli
