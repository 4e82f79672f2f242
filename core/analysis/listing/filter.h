#pragma once

#include "model/model.h"

namespace ws {

/// A search among tensors. All its words must match, ignoring case:
///
///     mlp   *.0.*weight   768x3072   shape:*x768   type:bf16   role:linear   -bias
class WeightFilter {
public:
    explicit WeightFilter(std::string_view text);

    bool isEmpty() const { return terms_.empty(); }
    bool matches(const Weight& weight) const;

private:
    enum class Field : uint8_t { Name, NameOrShape, Dimensions, Type, Role, Part };

    struct Term {
        Field field;
        std::string pattern;
        bool isNegated;
    };

    static bool matches(const Term& term, const Weight& weight);

    std::vector<Term> terms_;
};

/// "bf16" for bfloat16, and "int8" for llm_int8: what fits a narrow column.
std::string shortTypeName(const Weight& weight);

} // namespace ws
