#pragma once

#include "analysis/listing/filter.h"
#include "analysis/statistics/measure.h"
#include "model/module_tree.h"

namespace ws {

/// The rows of a table of tensors: the module tree without what a filter hides or, once sorted, a flat list.
struct Arrangement {
    struct Row {
        size_t parent = 0;
        size_t position = 0;
        size_t firstChild = 0; ///< In `children`
        size_t childCount = 0;
        int64_t tensors = 0; ///< This and the next two cover what is shown at or below it. A hidden row has none.
        int64_t parameters = 0;
        int64_t bytes = 0;
    };

    std::vector<Row> rows; ///< One for each node of the tree
    std::vector<size_t> children;
    std::vector<size_t> nodeOfWeight;
    bool isFlat = false;

    std::span<const size_t> childrenOf(size_t node) const {
        return std::span(children).subspan(rows[node].firstChild, rows[node].childCount);
    }
};

struct Ordering {
    enum class By : uint8_t { Name, Elements, Type, Role, Part, Parameters, Bytes, Measure };

    By by = By::Name;
    Measure measure = Measure::Min;
    bool isDescending = false;
};

/// `tree` lists the survey's model. Tensors whose measure is not known come last.
Arrangement arrange(const ModuleTree& tree, const Survey& survey, const WeightFilter& filter, Ordering ordering);

/// The tensors shown, in their order, with every measure.
std::string arrangementCsv(const Arrangement& arrangement, const ModuleTree& tree, const Survey& survey);

} // namespace ws
