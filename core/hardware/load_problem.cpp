#include "hardware/load_problem.h"

#include "base/text.h"

namespace ws {
namespace {

std::string whereToGet(const std::string& library) {
    if (library.starts_with("libcuda.") || library.starts_with("libnvidia-")) {
        return "install the NVIDIA driver, which it is part of";
    }
    if (library.starts_with("libtorch") || library.starts_with("libc10")) {
        return "set WEIGHTSCOPE_LIBTORCH to PyTorch's torch folder, or install or build Weightscope again";
    }
    return fmt::format("install {}, or add the folder that holds it to LD_LIBRARY_PATH", library);
}

std::string sentenceOf(const Problem& problem) {
    std::string sentence = fmt::format("{}; {}.", problem.message, problem.fix);
    sentence[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(sentence[0])));
    return sentence;
}

} // namespace

Problem loadProblem(std::string_view subject, const std::string& failure, std::string otherFix) {
    // The loader's message depends on the locale. It starts with the file at fault, by its bare name if it was not
    // found.
    const std::string culprit = failure.substr(0, failure.find(": "));
    if (contains(culprit, ".so") && !contains(culprit, "/")) {
        return {fmt::format("{} needs {}, which the loader does not find", subject, culprit), whereToGet(culprit)};
    }
    return {fmt::format("{} does not load ({})", subject, failure), std::move(otherFix)};
}

ProblemError::ProblemError(Problem problem) : Error(sentenceOf(problem)), problem_(std::move(problem)) {}

} // namespace ws
