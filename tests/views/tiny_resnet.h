#pragma once

#include "support/fixtures.h"

namespace ws::test {

/// As torchvision names its tensors.
inline std::map<std::string, TensorPtr> tinyResNet() {
    std::map<std::string, TensorPtr> tensors{{"fc.weight", normalTensor({50, 8}, 1)},
                                             {"fc.bias", tensorOf({50}, std::vector<float>(50))}};
    for (const std::string step : {"#1", "layer1.0.#1", "layer1.0.#2"}) {
        const auto name = [&](const char* kind) { return std::string(step).replace(step.find('#'), 1, kind); };
        tensors[name("conv") + ".weight"] =
            normalTensor(step == "#1" ? Shape{8, 3, 7, 7} : Shape{8, 8, 3, 3}, static_cast<unsigned>(tensors.size()));
        for (const char* leaf : {".weight", ".running_var"}) {
            tensors[name("bn") + leaf] = tensorOf({8}, std::vector<float>(8, 1));
        }
        for (const char* leaf : {".bias", ".running_mean"}) {
            tensors[name("bn") + leaf] = tensorOf({8}, std::vector<float>(8));
        }
    }
    return tensors;
}

} // namespace ws::test
