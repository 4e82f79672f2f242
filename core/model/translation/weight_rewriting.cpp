#include "model/translation/weight_rewriting.h"

#include "model/translation/layout_change.h"
#include "model/translation/tensor_views.h"
#include "tensor/cast.h"
#include "tensor/layout.h"

namespace ws {
namespace {

Shape withOneInserted(Shape shape, int64_t dimension) {
    shape.insert(shape.begin() + dimension, 1);
    return shape;
}

/// What a stored tensor holds of one place.
TensorPtr cutFrom(const TensorPtr& stored, const TensorForm& form, const TensorPlace& place) {
    const TensorPtr plain =
        reshaped(form.isTransposed ? transposed(reshaped(stored, form.shape)) : stored, form.plainShape);
    if (form.places.size() == 1) {
        return form.expert ? reshaped(plain, withOneInserted(form.plainShape, 0)) : plain;
    }
    const bool isSecond = place == form.places.back().first;
    const int64_t start = form.isInterleaved ? 1 : form.places.front().second;
    return cutAlongSecond(plain, isSecond ? start : 0, (isSecond ? form.places.back() : form.places.front()).second,
                          form.isInterleaved ? 2 : 1);
}

TensorPtr storedFrom(std::vector<TensorPtr> places, const TensorForm& form) {
    if (form.expert) {
        return sliced(places.front(), *form.expert * elementCount(form.shape), form.shape);
    }
    if (form.isInterleaved) {
        for (TensorPtr& place : places) {
            place = reshaped(place, withOneInserted(place->shape(), 2));
        }
    }
    const TensorPtr plain = places.size() == 1 ? places.front() : joinedAlong(places, form.isInterleaved ? 2 : 1);
    return form.isTransposed ? transposed(reshaped(plain, form.plainShape)) : reshaped(plain, form.shape);
}

/// llama.cpp adds and multiplies element by element only in float32, and routes in it.
bool needsFloat32(const TensorForm& form) {
    const TensorPlace& place = form.places.front().first;
    const Part& part = form.row->part;
    return place.isBias || form.plainShape.size() == 1 || part.block == Block::Router ||
           (part.block == Block::Embedding && part.slot != Slot::Tokens) || place.use == "recurrent.convolution";
}

/// Makes the result's tensors from either the weights' values or their references.
class TensorMaker {
public:
    TensorMaker(const std::vector<Weight>& weights, const WeightRewriting& rewriting, TensorPtr Weight::* side)
        : weights_(weights), rewriting_(rewriting), side_(side) {}

    TensorPtr make(const TensorForm& form) {
        const auto source = rewriting_.found.holders.find(form.places.front().first);
        if (source == rewriting_.found.holders.end()) {
            return memoryTensor(DType::F32, form.shape,
                                std::string(static_cast<size_t>(4 * elementCount(form.shape)), 0));
        }
        std::vector<TensorPtr> places;
        places.reserve(form.places.size());
        for (const auto& entry : form.places) {
            places.push_back(tensorAt(entry.first));
        }
        TensorPtr tensor = storedFrom(std::move(places), form);
        if (form.plainShape.size() == 3 && (form.isTransposed || source->second.begin()->second.form->isTransposed)) {
            tensor = readInBands(tensor);
        }
        // A reference keeps its digits, so that the error of narrowing is measured.
        const bool isWide = tensor->dtype() == DType::F64;
        const bool isCast = !rewriting_.isToTransformers && (isWide ? side_ == &Weight::values : needsFloat32(form));
        return isCast ? castTensor(tensor, DType::F32) : tensor;
    }

private:
    const TensorPtr& tensorAt(const TensorPlace& place) {
        TensorPtr& tensor = places_[place];
        if (tensor) {
            return tensor;
        }
        const std::map<int64_t, PlaceHolder>& holders = rewriting_.found.holders.at(place);
        std::vector<TensorPtr> parts;
        parts.reserve(holders.size());
        for (const auto& [expert, holder] : holders) {
            parts.push_back(cutFrom(weights_[holder.position].*side_, *holder.form, place));
        }
        const std::vector<double>& factors = rewriting_.queryFactors;
        const LayoutChange change(rewriting_.architecture, place, *holders.begin()->second.form->row,
                                  factors.empty() || place.layer < 0 ? 1 : factors[static_cast<size_t>(place.layer)]);
        tensor = parts.size() == 1 ? parts.front() : joinedAlong(std::move(parts), 0);
        tensor = rewriting_.isToTransformers ? change.toTransformers(tensor) : change.fromTransformers(tensor);
        return tensor;
    }

    const std::vector<Weight>& weights_;
    const WeightRewriting& rewriting_;
    TensorPtr Weight::* side_;
    std::map<TensorPlace, TensorPtr> places_;
};

/// The first of the weights that a tensor is made of. Null if there is none.
const PlaceHolder* firstHolderOf(const TensorForm& form, const FoundTensors& found) {
    const auto holders = found.holders.find(form.places.front().first);
    return holders != found.holders.end() ? &holders->second.begin()->second : nullptr;
}

bool isMadeOfEdited(const TensorForm& form, const WeightRewriting& rewriting) {
    if (rewriting.isEdited.empty() || firstHolderOf(form, rewriting.found) == nullptr) {
        return false;
    }
    return std::ranges::any_of(form.places, [&](const auto& place) {
        return std::ranges::any_of(rewriting.found.holders.at(place.first),
                                   [&](const auto& entry) { return rewriting.isEdited[entry.second.position]; });
    });
}

/// Its id continues that of its source, so that a glob for the source matches it.
Weight newWeight(const TensorForm& form, const PlaceHolder* holder, const std::vector<Weight>& before) {
    const TensorPlace& place = form.places.front().first;
    Weight weight;
    weight.id = holder != nullptr ? before[holder->position].id : form.name;
    if (constexpr std::string_view first = "experts.0."; holder != nullptr && holder->form->expert) {
        if (const size_t at = weight.id.find(first); at != std::string::npos) {
            weight.id.replace(at, first.size(), "experts.#.");
        }
    }
    weight.id += form.expert ? fmt::format(".{}_{}", lastPart(place.use), *form.expert)
                             : fmt::format(".{}", lastPart(place.use));
    weight.role = place.isBias ? Role::Bias : place == headPlace ? Role::Head : Role::Linear;
    weight.part = form.row->part;
    return weight;
}

} // namespace

void rewriteWeights(Model& model, const WeightRewriting& rewriting) {
    const std::vector<Weight> before = model.weights;
    TensorMaker values(before, rewriting, &Weight::values);
    TensorMaker references(before, rewriting, &Weight::reference);
    for (const size_t position : rewriting.found.unused) {
        model.weights[position].isDropped = true;
    }
    for (const auto& [place, holders] : rewriting.found.holders) {
        for (const auto& [expert, holder] : holders) {
            model.weights[holder.position].isDropped = true;
            model.weights[holder.position].role = Role::Part;
        }
    }
    for (const TensorForm& form : rewriting.forms) {
        const PlaceHolder* holder = firstHolderOf(form, rewriting.found);
        const bool staysOne =
            holder != nullptr && !form.expert && !holder->form->expert && holder->form->places == form.places;
        Weight& weight = staysOne ? (model.weights[holder->position] = before[holder->position])
                                  : model.weights.emplace_back(newWeight(form, holder, before));
        weight.name = form.name;
        weight.values = values.make(form);
        weight.reference = rewriting.isToTransformers ? weight.values : references.make(form);
        weight.conv1d = form.isTransposed && form.shape.size() == 2;
        weight.translatedKey = isMadeOfEdited(form, rewriting) ? Key() : weight.values->key();
        if (!rewriting.isToTransformers) {
            weight.tiedTo.clear();
        }
    }
}

} // namespace ws
