#pragma once

#include <string>
#include <string_view>

namespace ws {

struct NormalForm {
    bool composes;
    bool isCompatible;
};

/// As the tokenizers library normalizes, which leaves characters newer than Unicode 9 as they are.
std::string inNormalForm(std::string_view text, NormalForm form);

} // namespace ws
