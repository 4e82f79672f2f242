// ZeRO keeps the float32 parameters in its optimizer's files, flattened and end to end. In stages 1 and 2 each group of
// parameters is one vector that the ranks cut up. In stage 3 each parameter is cut up by itself. The model's files give
// names and shapes, and hold the buffers and the frozen parameters.

#include "base/paths.h"
#include "formats/pytorch/globals.h"
#include "formats/pytorch/reader.h"
#include "formats/refusals.h"
#include "formats/runs/rank_files.h"
#include "tensor/assembled.h"
#include "tensor/layout.h"

#include <set>

namespace ws {
namespace {

using Vectors = std::vector<TensorPtr>;

/// None if it is absent.
const PickleValue& entryOrNone(const PickleValue& table, std::string_view key) {
    static const PickleValue none;
    const PickleValue* found = table.entry(key);
    return found != nullptr ? *found : none;
}

/// Reads through vectors that lie end to end.
class FlatCursor {
public:
    explicit FlatCursor(Vectors vectors) : vectors_(std::move(vectors)) {}

    /// Adds the next `count` elements to `pieces`, and tells whether there were so many.
    bool take(int64_t count, Vectors& pieces) {
        while (count > 0 && index_ < vectors_.size()) {
            const int64_t length = std::min(count, vectors_[index_]->elements() - offset_);
            pieces.push_back(sliced(vectors_[index_], offset_, {length}));
            count -= length;
            offset_ += length;
            if (offset_ == vectors_[index_]->elements()) {
                ++index_;
                offset_ = 0;
            }
        }
        return count == 0;
    }

    bool hasMoreThan(int64_t count) const {
        Vectors rest;
        return FlatCursor(*this).take(count + 1, rest);
    }

private:
    Vectors vectors_;
    size_t index_ = 0;
    int64_t offset_ = 0;
};

class ZeroReader {
public:
    ZeroReader(Job& job, const fs::path& modelStates, RankFiles optimizerStates, Checkpoint& checkpoint)
        : job_(job), path_(modelStates), files_(std::move(optimizerStates)), checkpoint_(checkpoint),
          isStage3_(path_.filename().string().starts_with("zero")) {}

    void read() {
        Container& container = checkpoint_.container;
        container.format = &zeroFormat;
        if (isMissing(path_)) {
            failAt(files_.folder, "the file of rank 0, {}, is missing; copy every node's files into this folder.",
                   path_.filename().string());
        }
        SavedObjects model(job_, path_, container);
        const PickleValue& root = model.pickle().root();
        addBuffers(model);
        if (readFlatGroups()) {
            const PickleValue& shapes = entryOrNone(root, "param_shapes");
            const std::vector groups = shapes.entries.empty() ? shapes.items : std::vector{&shapes};
            require(!groups.empty() || files_.count == 0, "it lacks the parameters' shapes");
            if (isStage3_) {
                addFrozenFragments(model);
                addPartitioned(groups);
            } else if (files_.count > 0) {
                addGrouped(groups);
            }
            addSecondNames(entryOrNone(root, "shared_params"));
            addRestOfModule(model, groups);
        }
        const PickleValue* frozen = root.entry("frozen_param_shapes");
        const PickleValue& settings = entryOrNone(entryOrNone(root, "ds_config"), "zero_optimization");
        if (frozen != nullptr && frozen->kind == PickleValue::Kind::None && entryOrNone(settings, "stage").size() > 1) {
            container.doubt("It was saved without its frozen parameters, so this may be only a part of the model.");
        }
        warnOfUnusualGlobals({&model.pickle()}, path_, container);
        for (const char* key : {"global_steps", "global_samples"}) {
            if (const std::optional<int64_t> count = entryOrNone(root, key).size()) {
                container.savedValues.push_back({key, *count});
            }
        }
    }

private:
    void require(bool holds, std::string_view cause) const {
        if (!holds) {
            failNotUnderstood(files_.folder, "{}", cause);
        }
    }

    Shape shapeOf(const PickleValue& value) const {
        const std::optional<Shape> shape = value.sizes();
        require(shape.has_value(), "a parameter lacks a valid shape");
        return shape.value_or(Shape());
    }

    /// The pieces may end in padding.
    void addParameter(std::string_view name, const Shape& shape, const Vectors& pieces, bool trains) {
        const auto differs = [&](const TensorPtr& piece) { return piece->dtype() != pieces.front()->dtype(); };
        require(std::ranges::none_of(pieces, differs), "its ranks differ in type");
        const TensorPtr flat = pieces.empty() ? memoryTensor(DType::F32, {0}, "") : concatenated(pieces, 0);
        require(flat->elements() >= elementCount(shape), "its ranks hold less than the parameters' shapes call for");
        checkpoint_.tensors.push_back({asUtf8(name), sliced(flat, 0, shape), trains});
    }

    static TensorPtr flatTensor(SavedObjects& file, const PickleValue& value) {
        const TensorPtr tensor = file.tensor(value, "a flat parameter");
        return reshaped(tensor, {tensor->elements()});
    }

    void addBuffers(SavedObjects& model) {
        std::set<std::string_view> names;
        for (const PickleValue* name : entryOrNone(model.pickle().root(), "buffer_names").items) {
            names.insert(name->text);
        }
        for (const auto& [key, value] : entryOrNone(model.pickle().root(), "module").entries) {
            if (const std::string name = asUtf8(key->text); names.contains(key->text)) {
                checkpoint_.tensors.push_back({name, model.tensor(*value, name), {}, StoredTensor::Use::Buffer});
            }
        }
    }

    /// False if a rank is missing.
    bool readFlatGroups() {
        for (int64_t rank = 0; rank < files_.count; ++rank) {
            if (isMissing(files_.pathOf(rank))) {
                continue;
            }
            SavedObjects file(job_, files_.pathOf(rank), checkpoint_.container);
            const PickleValue& state = entryOrNone(file.pickle().root(), "optimizer_state_dict");
            const PickleValue& counts = entryOrNone(state, "partition_count");
            int64_t stated = counts.size().value_or(0);
            for (const PickleValue* count : counts.items) {
                stated = std::max(stated, count->size().value_or(0));
            }
            require(stated >= files_.count && stated <= limits::ranks,
                    "it holds the files of more ranks than saved it");
            files_.count = stated;
            Vectors& groups = flatGroups_.emplace_back();
            for (const PickleValue* group :
                 entryOrNone(state, isStage3_ ? "fp32_flat_groups" : "single_partition_of_fp32_groups").items) {
                groups.push_back(flatTensor(file, *group));
            }
            paddings_.clear();
            for (const PickleValue* group : entryOrNone(state, "param_alignment_paddings").items) {
                std::ranges::transform(group->items, std::back_inserter(paddings_),
                                       [](const PickleValue* each) { return each->size().value_or(0); });
            }
        }
        return files_.areAllThere(checkpoint_.container);
    }

    void addGrouped(const std::vector<const PickleValue*>& groups) {
        for (size_t group = 0, parameter = 0; group < groups.size(); ++group) {
            Vectors partitions;
            for (const Vectors& rank : flatGroups_) {
                require(rank.size() == groups.size(), "its ranks differ in their groups of parameters");
                partitions.push_back(rank[group]);
            }
            FlatCursor cursor(std::move(partitions));
            for (const auto& [name, size] : groups[group]->entries) {
                Vectors pieces;
                const Shape shape = shapeOf(*size);
                cursor.take(checkedAdd(elementCount(shape), parameter < paddings_.size() ? paddings_[parameter] : 0),
                            pieces);
                addParameter(name->text, shape, pieces, true);
                ++parameter;
            }
            require(!cursor.hasMoreThan(2 * files_.count), "its ranks hold more than the parameters' shapes call for");
        }
    }

    void addPartitioned(const std::vector<const PickleValue*>& groups) {
        std::vector<FlatCursor> cursors(flatGroups_.begin(), flatGroups_.end());
        for (const PickleValue* group : groups) {
            for (const auto& [name, size] : group->entries) {
                job_.throwIfCancelled();
                Vectors pieces;
                const Shape shape = shapeOf(*size);
                for (FlatCursor& cursor : cursors) {
                    require(cursor.take(ceilDiv(elementCount(shape), files_.count), pieces),
                            "its ranks hold less than the parameters' shapes call for");
                }
                addParameter(name->text, shape, pieces, true);
            }
        }
        require(!cursors.front().hasMoreThan(0), "its ranks hold more than the parameters' shapes call for");
    }

    /// Before stage 3 the model's file has every parameter whole, in the type that it ran in. In stage 1 the frozen
    /// ones are nowhere else.
    void addRestOfModule(SavedObjects& model, const std::vector<const PickleValue*>& groups) {
        std::set<std::string> added;
        std::set<std::string_view> trained;
        for (const StoredTensor& tensor : checkpoint_.tensors) {
            added.insert(tensor.name);
        }
        for (const PickleValue* group : groups) {
            for (const auto& entry : group->entries) {
                trained.insert(entry.first->text);
            }
        }
        for (const auto& [key, value] : entryOrNone(model.pickle().root(), "module").entries) {
            const std::string name = asUtf8(key->text);
            if (!isStage3_ && TensorRebuilder::isTensor(*value) && !added.contains(name)) {
                checkpoint_.tensors.push_back(
                    {name, model.tensor(*value, name),
                     groups.empty() ? std::nullopt : std::optional(trained.contains(key->text))});
            }
        }
    }

    void addFrozenFragments(SavedObjects& model) {
        const auto& shapes = entryOrNone(model.pickle().root(), "frozen_param_shapes").entries;
        std::map<std::string, Vectors, std::less<>> fragments;
        const auto collect = [&](SavedObjects& file) {
            for (const auto& [name, value] : entryOrNone(file.pickle().root(), "frozen_param_fragments").entries) {
                fragments[std::string(name->text)].push_back(flatTensor(file, *value));
            }
        };
        collect(model);
        const RankFiles others{files_.folder, "zero_pp_rank_", "_mp_rank_00_model_states.pt", 1, files_.count};
        if (shapes.empty() || !others.areAllThere(checkpoint_.container)) {
            return;
        }
        for (int64_t rank = 1; rank < others.count; ++rank) {
            SavedObjects file(job_, others.pathOf(rank), checkpoint_.container);
            collect(file);
        }
        for (const auto& [name, size] : shapes) {
            addParameter(name->text, shapeOf(*size), fragments[std::string(name->text)], false);
        }
    }

    void addSecondNames(const PickleValue& shared) {
        std::vector<StoredTensor>& tensors = checkpoint_.tensors;
        for (const auto& [second, first] : shared.entries) {
            job_.throwIfCancelled();
            const auto owner = std::ranges::find(tensors, first->text, &StoredTensor::name);
            if (owner != tensors.end() && std::ranges::count(tensors, second->text, &StoredTensor::name) == 0) {
                tensors.push_back({asUtf8(second->text), owner->values, owner->requiresGrad, owner->use});
            }
        }
    }

    Job& job_;
    fs::path path_;
    RankFiles files_;
    Checkpoint& checkpoint_;
    bool isStage3_;
    std::vector<Vectors> flatGroups_; ///< For each rank
    std::vector<int64_t> paddings_;   ///< After each parameter, where a release aligns them
};

} // namespace

void readZeroRanks(Job& job, const fs::path& modelStates, RankFiles optimizerStates, Checkpoint& checkpoint) {
    ZeroReader(job, modelStates, std::move(optimizerStates), checkpoint).read();
}

} // namespace ws
