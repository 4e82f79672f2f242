#pragma once

// Files list tensors by name, so the order in which data flows comes from the family's description, and else from the
// names that transformers, timm, diffusers and llama.cpp use.

#include "architecture/architecture.h"
#include "study/diagram/name_tree.h"

namespace ws {

class FlowOrder {
public:
    explicit FlowOrder(const Model& model);

    /// Whether the description says where each norm lies.
    bool isDescribed() const;
    /// Sorts a node's children, and links each to the one before.
    void sort(NameNode& node) const;
    bool isBatchNorm(const NameNode& node) const;

private:
    void readSublayer(const Json& sublayer, int start);
    int rankInLayer(const NameNode& node, bool hasCrossAttention) const;
    /// Some stages downsample before their layers and some after, which only the widths tell.
    bool downsamplesFor(const NameNode& node, const NameNode& layers) const;
    /// `layers` is a sibling that holds layers, or null.
    int rankAmongOthers(const NameNode& node, const NameNode* layers, bool hasInputProjection) const;
    const Weight& mainWeightOf(const NameNode& node) const;

    const Model& model_;
    Naming naming_;
    std::optional<Architecture> architecture_;
    std::map<std::string, int> normRanks_; ///< By the name of the description's row
};

} // namespace ws
