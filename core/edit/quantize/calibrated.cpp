#include "edit/quantize/calibrated.h"

#include "edit/quantize/feedback.h"
#include "formats/gguf/writer.h"
#include "inference/calibration/input_squares.h"
#include "inference/calibration/refit.h"
#include "model/packed/replay.h"
#include "model/parts.h"
#include "tensor/assembled.h"
#include "tensor/layout.h"
#include "tensor/numbers.h"

namespace ws {
namespace {

using Encoders = std::map<size_t, EncoderPtr>;

Encoders encodersOf(const Model& model) {
    Encoders encoders;
    for (size_t position = 0; position < model.weights.size(); ++position) {
        if (const Weight& weight = model.weights[position];
            !weight.isDropped && weight.packing && weight.packing->encoder) {
            encoders[position] = weight.packing->encoder;
        }
    }
    return encoders;
}

/// What is stored for one matrix is its share of each of the encoder's parts, one after another.
std::vector<int64_t> partSizesOf(const Encoder& encoder, int64_t slices) {
    std::vector<int64_t> sizes;
    for (const TensorEntry& part : encoder.parts()) {
        sizes.push_back(elementCount(part.shape) * bytesOf(part.dtype) / slices);
    }
    return sizes;
}

Array decodeStored(Job& job, const Encoder& encoder, const Module& module, const std::string& bytes) {
    PartBytes parts;
    size_t first = 0;
    for (const int64_t size : partSizesOf(encoder, module.slices())) {
        parts.push_back(bytes.substr(first, static_cast<size_t>(size)));
        first += parts.back().size();
    }
    Array values = Array::uninitialised({module.outputs(), module.inputs()});
    const Range all{0, values.elements()};
    encoder.storedForm(job).decode(all, parts,
                                   [&](const Encoder::Encoded& encoded) { encoded.decode(all, values.data<float>()); });
    return values;
}

Refitting feedbackOn(const Encoders& encoders, const Model& quantized) {
    Refitting refitting{makeKey("error feedback")};
    for (const auto& [position, encoder] : encoders) {
        refitting.positions.insert(position);
        refitting.key = makeKey("as", refitting.key, position, quantized.weights[position].values->key());
    }
    refitting.solverFor = [encoders](const InputProducts& inputs) -> Refitting::Solver {
        const auto solver = std::make_shared<FeedbackSolver>(inputs.products());
        return [&encoders, solver](Job& job, const Module& module, const Array& target) {
            const Array rows = target.call("contiguous").onDevice(wsCpu);
            const FeedbackResult result = solver->round(job, *encoders.at(module.position),
                                                        {rows.data<float>(), static_cast<size_t>(rows.elements())});
            return Refitting::Fitted{join(result.parts, ""), result.values};
        };
    };
    refitting.decode = [encoders](Job& job, const Module& module, const std::string& bytes) {
        return decodeStored(job, *encoders.at(module.position), module, bytes);
    };
    return refitting;
}

void replayRefit(Weight& weight, size_t position, const std::shared_ptr<const Refit>& refit) {
    const Shape& shape = weight.values->shape();
    const int64_t slices = shape.size() > 2 ? shape.front() : 1;
    std::vector<TensorPtr> parts;
    int64_t first = 0;
    for (const int64_t size : partSizesOf(*weight.packing->encoder, slices)) {
        parts.push_back(
            makeTensor(DType::U8, {slices * size}, makeKey("refitted", refit->key(), position, first), [=](Job& job) {
                std::vector<TensorPtr> pieces = refit->storedFor(job, position);
                std::ranges::transform(pieces, pieces.begin(),
                                       [&](const TensorPtr& stored) { return sliced(stored, first, {size}); });
                return concatenated(pieces, 0)->prepare(job);
            }));
        first += size;
    }
    replayParts(weight, std::move(parts));
}

} // namespace

ImportanceMatrix measuredImportance(const CalibrationPtr& calibration) {
    const std::map<size_t, Module> matrices = layerMatrices(calibration->network());
    std::set<size_t> positions;
    std::ranges::transform(matrices, std::inserter(positions, positions.end()),
                           [](const auto& entry) { return entry.first; });
    const auto inputs = std::make_shared<const InputSquares>(calibration, positions, InputSquares::Edit());
    ImportanceMatrix matrix{.entries = {}, .chunkSize = calibration->windowLength(), .hash = calibration->dataHash()};
    for (const auto& [position, module] : matrices) {
        const auto measured = [&, own = position](Shape shape, std::vector<float> InputSquares::Sums::* values) {
            const Key key = makeKey("importance", inputs->key(), own, values == &InputSquares::Sums::squares);
            return makeTensor(DType::F32, std::move(shape), key, [inputs, own, values](Job& job) {
                return tensorOfNumbers(DType::F32, inputs->sumsOf(job, own).*values)->prepare(job);
            });
        };
        matrix.entries[calibration->model().weights[position].name] = {
            measured({module.slices(), module.inputs()}, &InputSquares::Sums::squares),
            measured({module.slices(), 1}, &InputSquares::Sums::tokens)};
    }
    return matrix;
}

Model unroundedModel(Model model) {
    for (const auto& [position, encoder] : encodersOf(model)) {
        model.weights[position].values = encoder->input();
    }
    return model;
}

void feedErrorsBack(Draft& draft, const CalibrationSettings& settings, bool isRough) {
    Model& model = draft.model;
    if (encodersOf(model).empty()) {
        return;
    }
    const CalibrationPtr calibration = calibrationFor(draft, unroundedModel(model), settings);
    Refitting refitting = feedbackOn(encodersOf(model), model);
    refitting.isRough = isRough;
    // A tied embedding gets its codes last, as the head.
    if (const Network& network = calibration->network();
        network.head && network.inputModules.back().position != network.head.position) {
        refitting.embed = networkOf(draft.job, model).embed;
    }
    const auto refit = std::make_shared<const Refit>(calibration, refitting);
    for (const size_t position : refit->positions()) {
        replayRefit(model.weights[position], position, refit);
    }
    recordCalibration(model, "feedback", calibration->dataHash());
}

void recordCalibration(Model& model, std::string_view method, const std::string& hash) {
    GgufKeys keys(model.container.properties);
    const bool isGguf = namingOf(model) == Naming::Gguf;
    for (const auto& [key, value] :
         {std::pair{calibrationMethodKey, std::string(method)}, {"weightscope.calibration.hash", hash}}) {
        keys.remove(key);
        model.container.metadata.erase(key);
        if (!method.empty() && isGguf) {
            keys.setText(key, value);
        } else if (!method.empty()) {
            model.container.metadata[key] = value;
        }
    }
    // A source may say which matrix llama-quantize made it with.
    std::erase_if(model.container.properties, [&](const Property& property) {
        return !method.empty() && property.key.starts_with("quantize.imatrix.");
    });
}

} // namespace ws
