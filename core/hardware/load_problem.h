#pragma once

#include "base/error.h"
#include "hardware/problem.h"

namespace ws {

/// Why `subject`, such as "the CUDA module", does not load, from `SharedLibrary::failure`. A missing dependency is
/// named and has a fix of its own; any other cause gets `otherFix`.
Problem loadProblem(std::string_view subject, const std::string& failure, std::string otherFix);

/// An error whose cause and fix can also be shown apart.
class ProblemError : public Error {
public:
    explicit ProblemError(Problem problem);

    const Problem& problem() const { return problem_; }

private:
    Problem problem_;
};

} // namespace ws
