#pragma once

// What the colours of a structure's blocks show.

#include "analysis/health/health.h"
#include "analysis/statistics/measure.h"
#include "inference/evaluation/expert_use.h"
#include "study/diagram/structure.h"

namespace ws {

/// The first three need no values.
enum class ColourBy : uint8_t { Part, Type, Size, Health, Sparsity, Damage, ExpertUse };
inline constexpr std::array<std::string_view, 7> colourByNames{"part",     "type",   "size", "health",
                                                               "sparsity", "damage", "use"};

/// What has been measured so far. A block whose measurement is missing stays grey.
struct ShadingSources {
    Survey survey{};
    std::shared_ptr<const std::vector<Finding>> findings{};
    std::shared_ptr<const ExpertCounts> expertCounts{};
};

struct Shade {
    std::optional<size_t> series{}; ///< Empty for grey
    double strength = 1;            ///< From 0 to 1
    std::string text{};
};

class BlockShading {
public:
    BlockShading(StructurePtr structure, ColourBy by, ShadingSources sources);

    bool isScale() const { return by_ == ColourBy::Size || by_ > ColourBy::Health; }
    Shade ofModule(const StructureBlock& module) const;
    Shade ofInstance(const StructureBlock& module, size_t instance) const;
    /// `cell` is a position in the group's `expertWeights`.
    Shade ofExpert(const StructureBlock& group, size_t cell) const;
    /// The categories that occur, or the two ends of the scale and what grey means.
    std::vector<Shade> legend() const;
    std::string_view title() const;

private:
    void survey(const StructureBlock& block);
    Shade ofWeights(const WeightList& weights) const;
    Shade ofPart(const StructureBlock& block) const;
    Shade onScale(std::optional<double> value) const;

    StructurePtr structure_;
    ColourBy by_;
    ShadingSources sources_;
    std::vector<std::optional<double>> values_; ///< For each weight: a share, or a position in `categories_`
    std::vector<Shade> categories_;
    std::map<const StructureBlock*, Shade> expertShades_; ///< Where all of a group's experts have one
    double highest_ = 0;
};

} // namespace ws
