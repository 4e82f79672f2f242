#pragma once

#include "formats/checkpoint.h"
#include "formats/pytorch/storages.h"

#include <set>
#include <unordered_map>

namespace ws {

/// Turns the calls by which a pickle rebuilds tensors into tensors over the file's storages.
class TensorRebuilder {
public:
    struct Rebuilt {
        StoredTensor tensor;
        bool tracksGradient = false;
        /// The state of an unknown subclass, in which the real data may be.
        const PickleValue* attributes = nullptr;
    };

    TensorRebuilder(Job& job, fs::path path, Storages storages)
        : job_(job), path_(std::move(path)), storages_(std::move(storages)) {}

    /// Bare storages count too.
    static bool isTensor(const PickleValue& value);

    /// Empty if its storage was cut off the end of the file.
    std::optional<Rebuilt> rebuild(const PickleValue& value, const std::string& name);

    /// The kinds of tensor met so far whose meaning is not known.
    const std::set<std::string>& unknownKinds() const { return unknownKinds_; }

private:
    using Arguments = const PickleValue&;

    Rebuilt nested(const PickleValue& value);
    Rebuilt call(std::string_view function, Arguments arguments);
    Rebuilt parameter(const PickleValue& data, const PickleValue* requiresGrad, const PickleValue* state);
    Rebuilt subclass(Arguments arguments);
    Rebuilt withoutValues(const Shape& shape, std::string_view why) const;
    Rebuilt unknown(std::string_view kind, const Shape& shape);
    StoredTensor plain(Arguments arguments, bool namesType);
    StoredTensor ofUnusualType(Arguments arguments, std::string_view typeName);
    StorageReference storageIn(const PickleValue& value) const;
    TensorPtr bytesOf(const StorageReference& storage);
    /// The arguments start with (storage, offset, shape, strides).
    TensorPtr view(Arguments arguments, DType dtype);

    // In rebuild_layouts.cpp:
    StoredTensor sparse(Arguments arguments);
    StoredTensor quantized(Arguments arguments);
    TensorPtr numbersIn(const PickleValue& value);
    StoredTensor stridedNested(Arguments arguments);
    StoredTensor jaggedNested(const PickleValue& keywords);
    std::vector<int64_t> smallIntegers(const Tensor& tensor);

    // In rebuild_subclasses.cpp:
    /// Empty for a class that is not known.
    std::optional<StoredTensor> knownSubclass(std::string_view type, const Shape& shape, const PickleValue& state);
    StoredTensor shard(std::string_view type, const Shape& shape, const PickleValue& state);

    Shape shapeIn(const PickleValue& value) const;
    const PickleValue& item(const PickleValue& sequence, size_t index) const;
    TensorPtr tensorAt(const PickleValue& sequence, size_t index) {
        return nested(item(sequence, index)).tensor.values;
    }
    void require(bool holds) const;

    template <typename Value>
    Value required(std::optional<Value> value) const {
        require(value.has_value());
        return std::move(value).value_or(Value());
    }

    Job& job_;
    fs::path path_;
    Storages storages_;
    std::string name_; ///< Of the tensor being rebuilt, for errors
    int depth_ = 0;
    int64_t integersRead_ = 0;
    int64_t largestStorage_ = 0;
    std::unordered_map<const PickleValue*, Rebuilt> known_;
    std::set<std::string> unknownKinds_;
};

} // namespace ws
