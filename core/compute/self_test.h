#pragma once

#include "compute/loader.h"
#include "compute/probe.h"

namespace ws {

/// The results of testing one back end with every codec.
struct BackendTest {
    struct Row {
        std::string codec;
        Agreement comparison;
        double valuesPerSecond; ///< From bfloat16, on all of the job's threads
    };

    std::string device;
    std::string name;
    std::vector<Row> rows{};
    std::string failure{}; ///< What kept it from starting or finishing

    bool passed() const;
};

/// The CPU and then each GPU, those that failed the probe too. A broken driver counts as a GPU that failed.
std::vector<BackendTest> selfTest(Job& job, const NvidiaDriver& driver, const CudaModules& modules);

} // namespace ws
