#pragma once

#include "architecture/architecture.h"
#include "model/model.h"

namespace ws {

/// How an unpacked weight holds its outputs and inputs.
struct MatrixLayout {
    Shape shape;
    /// 1 for a stack of experts, whose first dimension counts them. Otherwise 0.
    size_t firstDimension = 0;
    /// Empty for a stack that nothing tells the order of.
    std::optional<size_t> outputs{};
    std::optional<size_t> inputs{};
};

class MatrixLayouts {
public:
    explicit MatrixLayouts(const Model& model);

    MatrixLayout of(const Weight& weight) const;

private:
    std::optional<bool> isTransposedStack(const Weight& weight) const;

    std::optional<Architecture> architecture_;
    bool isGguf_;
    int64_t hidden_;
};

} // namespace ws
