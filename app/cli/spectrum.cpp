#include "command.h"
#include "output.h"

#include "base/text.h"
#include "inference/spectrum.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

void spectrum(Job& job, const Arguments& arguments) {
    const ModelPtr model = openAndWarn(job, arguments.text("PATH"));
    const auto found = singularValuesOf(job, model->require(arguments.text("TENSOR")).values,
                                        arguments.has("--randomized") ? 0 : largestExactSide);
    if (found->isRandomized) {
        spdlog::info(
            "These are randomized estimates of the largest {} of {} values. The effective rank is about {:.{}f}.",
            found->values.size(), formatCount(found->count), found->effectiveRank, found->effectiveRank < 100 ? 1 : 0);
    } else {
        spdlog::info("{}The effective rank is {:.6g} of {}.",
                     arguments.has("--randomized") ? "The matrix is too small to randomize, so these are exact. " : "",
                     found->effectiveRank, formatCount(found->count));
    }
    if (arguments.has("--json")) {
        printJson({{"singular_values", found->values},
                   {"randomized", found->isRandomized},
                   {"count", found->count},
                   {"effective_rank", found->effectiveRank}});
    } else {
        print(fmt::format("{:.7g}\n", fmt::join(found->values, "\n")));
    }
}

} // namespace

Command spectrumCommand() {
    return {"spectrum",
            "Print a matrix's singular values, largest first",
            "spectrum distilbert/distilgpt2 transformer.wpe.weight",
            {pathOption,
             tensorOption,
             {"--randomized", "",
              fmt::format("Estimate only the largest values, as for a shorter side above {}", largestExactSide)},
             jsonOption,
             threadsOption},
            spectrum};
}

} // namespace ws::cli
