#pragma once

#include "base/system.h"

namespace ws::test {

inline bool hasEngine() {
    return fs::exists(moduleFolder() / "libweightscope-engine.so");
}

} // namespace ws::test

#define SKIP_WITHOUT_ENGINE()                                                                                          \
    if (!ws::test::hasEngine()) {                                                                                      \
        QSKIP("This build has no LibTorch module.");                                                                   \
    }
