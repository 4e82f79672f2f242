#pragma once

#include "model/packed/pool.h"
#include "model/packed/settings.h"
#include "tensor/microscaling.h"
#include "tensor/quantized.h"

namespace ws {

class Assembly;

/// One row of the table of packed schemes.
struct Scheme {
    /// The name of the weight whose codes `tensor` holds. Empty if it holds none of this scheme's.
    std::string (*weightOf)(const StoredTensor& tensor, const TensorPool& pool, const QuantizationSettings& settings);
    /// Every part that a weight may have, named as in `Packing`. The codes come first.
    std::vector<std::string_view> parts;
    TensorPtr (*decode)(Assembly& assembly);
};

extern const Scheme bnb4Scheme;
extern const Scheme llmInt8Scheme;
extern const Scheme gptqOrAwqScheme;
extern const Scheme packedIntegerScheme;
extern const Scheme scaledScheme;
extern const Scheme mxfp4Scheme;
extern const Scheme mxfp4BlocksScheme;
extern const Scheme packedFloat4Scheme;
extern const Scheme nvfp4Scheme;
extern const Scheme comfyInt4Scheme;
extern const Scheme mlxScheme;
extern const Scheme torchaoScheme;
extern const Scheme exl3Scheme;

/// One packed weight while its scheme checks and joins its parts.
class Assembly {
public:
    /// Why the weight has no values. It follows "since".
    struct Flaw : std::runtime_error {
        using std::runtime_error::runtime_error;
    };

    /// What makes an intact weight a variant that is not decoded. It follows the scheme's name and "with".
    struct UnknownVariant : std::runtime_error {
        using std::runtime_error::runtime_error;
    };

    /// The weight has its real shape, in a layout that is known and not decoded.
    struct CountedOnly : std::exception {};

    Assembly(Job& job, Container& container, const QuantizationSettings& settings, std::string name, Packing parts)
        : job_(job), container_(container), settings_(settings), name_(std::move(name)), packing_(std::move(parts)) {}

    Job& job() const { return job_; }
    Container& container() const { return container_; }
    const QuantizationSettings& settings() const { return settings_; }
    const std::string& name() const { return name_; }
    Packing& packing() { return packing_; }

    /// Set as soon as it is known, so that a weight with a flaw is still counted. Until then it is the codes' own.
    void setShape(Shape shape) { shape_ = std::move(shape); }
    Shape shape() const { return shape_.value_or(packing_.parts.front().values->shape()); }
    bool knowsShape() const { return shape_.has_value(); }

    /// Null if absent.
    TensorPtr optionalPart(std::string_view part) const;
    TensorPtr part(std::string_view part) const;
    void require(bool holds, std::string_view cause) const;
    void requireKnown(bool holds, std::string_view variant) const;

    /// Null unless ComfyUI describes the weight.
    const ComfyLayer* comfyLayer() const;
    /// Sets the shape, and decodes.
    TensorPtr decoded(const Microscaled& parts);
    /// Undoes the rotation that ComfyUI describes, if there is one.
    TensorPtr withoutRotation(TensorPtr values) const;

    /// A part that must hold floats. Where the config names no type, the weight is unpacked to theirs.
    TensorPtr scales(std::string_view part);
    /// How many of `length` codes share each of `groups` scales. The last group may be short, so the config decides.
    int64_t groupSize(int64_t length, int64_t groups, const std::set<int64_t>& stated) const;
    /// Lays the scales out for `scaledTensor`, whether there is one for all, for each row, or for each group or block.
    Scaling scalingBy(TensorPtr scales) const;
    /// Adds the part that gives each column its group, if there is one.
    void addColumnGroups(Scaling& scaling, std::string_view part) const;

private:
    Job& job_;
    Container& container_;
    const QuantizationSettings& settings_;
    std::string name_;
    Packing packing_;
    std::optional<Shape> shape_;
};

} // namespace ws
