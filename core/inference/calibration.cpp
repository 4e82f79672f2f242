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
constexpr int64_t leastExpertTokens = 256;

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
    const Runner runner(session, network_);
    job.beginStage("Calibrating", (edit_.apply ? 2 : 1) * network_.depth() * std::ssize(tokens));
    std::vector<States> passes;
    for (int64_t first = 0, most = tokensPerPass(session, network_, context); first < std::ssize(tokens);
         first += most) {
        const int64_t count = std::min(most, std::ssize(tokens) - first);
        passes.push_back(
            runner.embed({tokens.data() + first, static_cast<size_t>(count)}, windowLengths(count, context)));
    }
    Result result;
    for (int64_t layer = 0; layer < network_.depth() && result.norms.size() < matrices_.size(); ++layer) {
        std::map<size_t, std::pair<Module, std::vector<double>>> squares;
        Observer measuring{.leastExpertTokens = leastExpertTokens};
        measuring.project = [&](const Module& module, const Array& input, const Array& /*residual*/) {
            if (matrices_.contains(module.position)) {
                auto& [own, sums] = squares[module.position];
                own = module;
                sums.resize(static_cast<size_t>(module.slices() * module.inputs()));
                const auto slice = sums.begin() + module.slice.value_or(0) * module.inputs();
                const std::vector<double> added =
                    input.call("square").call("sum.dim_IntList", {Shape{0}, false, ArrayType::Float64}).doubles();
                std::transform(added.begin(), added.end(), slice, slice, std::plus());
            }
            return session.project(module, input);
        };
        for (States& states : passes) {
            States copy = states;
            runner.run(layer, edit_.apply ? copy : states, &measuring);
        }
        std::map<size_t, TensorPtr> edited;
        for (const auto& [position, found] : squares) {
            const Norms& norms = result.norms[position] = normsFrom(found.second, position);
            result.bytes += norms->size() * sizeof(float);
            edited[position] = edit_.apply ? edit_.apply(position, found.first.weight, norms) : nullptr;
        }
        const Observer editing{[&](Module module, const Array& input, const Array& /*residual*/) {
            module.weight = edited.contains(module.position) ? edited[module.position] : module.weight;
            return session.project(module, input);
        }};
        for (States& states : edit_.apply ? std::span(passes) : std::span<States>()) {
            runner.run(layer, states, &editing);
        }
    }
    return result;
}

} // namespace ws
