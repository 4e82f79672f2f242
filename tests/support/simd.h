#pragma once

#include "compute/cpu/kernels.h"

#include <QTest>

#include <hwy/targets.h>

namespace ws::test {

/// Runs `check` with each instruction set that the processor has, until it fails.
inline void forEachSimdTarget(const std::function<void()>& check) {
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
        hwy::SetSupportedTargetsForTest(target);
        check();
        if (QTest::currentTestFailed()) {
            qWarning("on %s", cpu::simdTarget());
            break;
        }
    }
    hwy::SetSupportedTargetsForTest(0);
}

} // namespace ws::test
