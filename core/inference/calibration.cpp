#include "inference/calibration.h"

#include "inference/evaluation/scoring.h"
#include "model/tokenizer_fit.h"
#include "tokenizer/texts.h"
#include "tokenizer/tokenizer_file.h"

#include <cmath>

namespace ws {
namespace {

/// The states of all of them are held at once. Wanda's authors use as many.
constexpr size_t mostCalibrationTokens = 1 << 18;

} // namespace

std::string readCalibrationText(const std::string& path) {
    return path.empty() ? std::string(builtInCalibrationText()) : readProse(path);
}

void validateCalibrationContext(std::optional<int64_t> context) {
    if (context && *context < 2) {
        fail<UsageError>("A context of {} is too short to calibrate on; use 2 or more tokens.", *context);
    }
}

TokenizerPtr calibrationTokenizer(Job& job, const Model& model) {
    const bool isLeftInFile = model.container.format->isSelfContained && model.container.properties.empty();
    return fittingTokenizer(job, isLeftInFile ? *openModel(job, model.container.path) : model);
}

Calibration::Calibration(Network network, Model model, std::string text, std::optional<int64_t> context,
                         std::set<size_t> matrices, Edit edit)
    : network_(std::move(network)), model_(std::move(model)), text_(std::move(text)), context_(context),
      matrices_(std::move(matrices)), edit_(std::move(edit)),
      key_(
          makeKey("calibration", network_.key, tokenizerKey(model_.container), text_, context.value_or(0), edit_.key)) {
    for (const size_t position : matrices_) {
        key_ = makeKey("inputs of", key_, position);
    }
}

Calibration::Norms Calibration::inputNorms(Job& job, size_t position) const {
    // The cache serves the same recipe applied again. The member serves an export whose scans have emptied the cache.
    std::shared_ptr<const Result> result = result_.load();
    if (!result) {
        result_ = result = job.cache().get(key_, [&] { return run(job); });
    }
    return result->norms.at(position);
}

Calibration::Norms Calibration::normsFrom(const std::vector<double>& squares, size_t position) const {
    std::vector<float> norms(squares.size());
    std::ranges::transform(squares, norms.begin(), [](double sum) { return static_cast<float>(std::sqrt(sum)); });
    if (!std::ranges::all_of(norms, [](float norm) { return std::isfinite(norm); })) {
        fail("The inputs of '{}' hold NaN or infinity, so they cannot rank it; look for the cause with `check`.",
             model_.weights[position].name);
    }
    return std::make_shared<const std::vector<float>>(std::move(norms));
}

Calibration::Result Calibration::run(Job& job) const {
    std::vector<TokenId> tokens = tokensToScore(job, *calibrationTokenizer(job, model_), text_);
    tokens.resize(std::min(tokens.size(), mostCalibrationTokens));
    job.beginStage("Starting LibTorch", 0);
    Session session(job, {{DeviceRequest::Kind::Cpu}});
    const int64_t context = std::min(contextFor(session, network_, context_), std::ssize(tokens));
    Runner runner(session, network_, context);
    job.beginStage("Calibrating", (edit_.apply ? 2 : 1) * network_.sizes.layers * std::ssize(tokens));
    States states = runner.embed(tokens, context);
    Result result;
    for (size_t number = 0; result.norms.size() < matrices_.size(); ++number) {
        NetworkLayer layer = network_.layers.at(number);
        States inputs = edit_.apply ? states : States();
        InputSquares squares;
        runner.run(layer, states, &squares);
        for (size_t slot = 0; slot < layer.parts.size(); ++slot) {
            NetworkPart& part = layer.parts[slot];
            if (part.weight && matrices_.contains(part.positions.front())) {
                const size_t position = part.positions.front();
                const Norms& norms = result.norms[position] = normsFrom(squares[slot], position);
                result.bytes += norms->size() * sizeof(float);
                part.weight = edit_.apply ? edit_.apply(position, part.weight, norms) : part.weight;
            }
        }
        if (edit_.apply) {
            runner.run(layer, inputs);
            states = std::move(inputs);
        }
    }
    return result;
}

} // namespace ws
