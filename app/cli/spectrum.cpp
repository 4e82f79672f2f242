#include "command.h"
#include "output.h"

#include "analysis/spectrum.h"

#include <fmt/ranges.h>

namespace ws::cli {
namespace {

void spectrum(Job& job, const Arguments& arguments) {
    const ModelPtr model = openAndWarn(job, arguments.text("PATH"));
    const auto found = singularValuesOf(job, model->require(arguments.text("TENSOR")).values);
    if (arguments.has("--json")) {
        printJson({{"singular_values", found->values}});
    } else {
        print(fmt::format("{:.7g}\n", fmt::join(found->values, "\n")));
    }
}

} // namespace

Command spectrumCommand() {
    return {"spectrum",
            "Print a matrix's singular values, largest first",
            "spectrum distilgpt2 transformer.wpe.weight",
            {pathOption, tensorOption, jsonOption, threadsOption},
            spectrum};
}

} // namespace ws::cli
