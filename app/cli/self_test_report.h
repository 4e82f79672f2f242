#pragma once

#include "base/json.h"
#include "compute/self_test.h"

namespace ws::cli {

Json selfTestJson(const std::vector<BackendTest>& tests);
std::string selfTestText(const std::vector<BackendTest>& tests, int threads);

} // namespace ws::cli
