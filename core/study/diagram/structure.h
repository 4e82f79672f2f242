#pragma once

// A model as nested blocks, in the order that data flows. It needs no values.

#include "study/diagram/name_tree.h"

namespace ws {

using WeightList = std::vector<size_t>;

/// A module, or a group of blocks. Within folded layers it stands for one in each, and its figures are their total.
struct StructureBlock {
    std::string label{};
    std::string shape{}; ///< Of a module's main tensor
    Part part{};
    FlowLink link = FlowLink::Next;
    int64_t repeats = 1;    ///< How many layers, or runs of layers, it folds
    bool isSection = false; ///< A layer, or a group of groups
    bool isTied = false;    ///< Its parameters are counted in another block
    int64_t parameters = 0;
    int64_t bytes = 0;
    std::optional<int64_t> operations{};
    std::vector<WeightList> instances{};     ///< The weights of each that it stands for, the main one first
    int64_t experts = 0;                     ///< Of a group of routed experts, how many each instance has
    std::vector<WeightList> expertWeights{}; ///< For each instance in turn, each expert's
    std::vector<StructureBlock> children{};

    bool isModule() const { return children.empty(); }
    WeightList weights() const;
};

struct ModelStructure {
    ModelPtr model;
    StructureBlock root{};
    std::string_view operationsPer{}; ///< "token" or "picture"
    int64_t activeExperts = 0;        ///< 0 if nothing states it
    bool isOrderInferred = false;     ///< From names, where no description gives it
    bool hasExperts = false;

    /// "1.33 B parameters, 2.67 GB, 857 M operations a token"
    std::string figuresOf(const StructureBlock& block) const;
};

using StructurePtr = std::shared_ptr<const ModelStructure>;

StructurePtr structureOf(Job& job, const ModelPtr& model, bool foldsLayers = true);

} // namespace ws
