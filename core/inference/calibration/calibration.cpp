#include "inference/calibration/calibration.h"

#include "base/heap.h"
#include "base/system.h"
#include "inference/calibration/disk_cache.h"
#include "inference/calibration/own_text.h"
#include "inference/encoders/example_runner.h"
#include "inference/evaluation/scoring.h"
#include "inference/placement.h"
#include "model/tokenizer_fit.h"
#include "tokenizer/texts.h"

#include <spdlog/spdlog.h>

#include <mutex>

namespace ws {
namespace {

constexpr size_t mostHeldOutSequences = 8;

/// A walk may need another's results for its weights, so a thread may take its turn twice.
std::unique_lock<std::recursive_timed_mutex> waitForTurn(Job& job) {
    static std::recursive_timed_mutex mutex;
    std::unique_lock lock(mutex, std::try_to_lock);
    while (!lock.owns_lock()) {
        job.beginStage("Waiting for a calibration", 0);
        lock.try_lock_for(std::chrono::milliseconds(50));
    }
    return lock;
}

/// The states before a layer, from which a stopped walk goes on. The last value is that layer's number.
class SavedStates {
public:
    explicit SavedStates(const Key& walk) : key_(makeKey("states", walk)) {}

    /// Returns the layer that the states are now ready for.
    int64_t restore(Job& job, std::vector<States>& passes, int64_t latest) const {
        const TensorPtr stored = findOnDisk(job, key_);
        const std::vector<float> values = stored ? valuesIn<float>(readAll(job, *stored)) : std::vector<float>();
        if (values.empty() || static_cast<int64_t>(values.back()) > latest) {
            return 0;
        }
        std::span rest(values);
        for (States& states : passes) {
            const auto count = static_cast<size_t>(states.values.elements());
            states.values = Array::of(rest.first(count)).reshape(states.values.shape()).beside(states.values);
            rest = rest.subspan(count);
        }
        return static_cast<int64_t>(values.back());
    }

    void save(const std::vector<States>& passes, int64_t layer) const {
        // Stopping must be quick for someone who only tries a recipe out. Shared caches are not saved, nor
        // are feature maps, whose shapes change.
        if (std::chrono::steady_clock::now() - start_ < std::chrono::seconds(10) || !passes.front().shared.empty() ||
            passes.front().values.shape().size() != 2) {
            return;
        }
        std::string bytes;
        for (const States& states : passes) {
            bytes += bytesOfAll(states.values.floats());
        }
        bytes += bytesOfAll(std::vector{static_cast<float>(layer)});
        storeOnDisk(key_, std::move(bytes));
    }

    void remove() const { removeFromDisk(key_); }

private:
    Key key_;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

template <typename Item>
std::vector<Item> evenlySpaced(const std::vector<Item>& items, size_t most, bool isBetween) {
    const size_t count = std::min(items.size(), most);
    std::vector<Item> chosen;
    chosen.reserve(count);
    for (size_t index = 0; index < count; ++index) {
        chosen.push_back(items[(2 * index + (isBetween ? 1 : 0)) * items.size() / (2 * count)]);
    }
    return chosen;
}

std::string hashText(const Key& key) {
    return fmt::format("{:016x}{:016x}", key.high, key.low);
}

/// The model's own, also where translating a GGUF has left it behind in the file.
TokenizerPtr calibrationTokenizer(Job& job, const Model& model) {
    const bool isLeftInFile = model.container.format->isSelfContained && model.container.properties.empty();
    return fittingTokenizer(job, isLeftInFile ? *openModel(job, model.container.path) : model);
}

Examples partOf(const Examples& examples, bool isHeldOut) {
    const size_t period = std::max<size_t>(10, examples.items.size() / 64 + 1);
    Examples part{examples.kind, examples.source, {}, makeKey("part", examples.key, isHeldOut)};
    for (size_t index = 0; index < examples.items.size(); ++index) {
        if ((index % period + 1 == period) == isHeldOut) {
            part.items.push_back(examples.items[index]);
        }
    }
    return part;
}

std::string withSentencesOnLines(std::string_view prose) {
    std::string text(prose);
    for (size_t end = text.find(". "); end != std::string::npos; end = text.find(". ", end)) {
        text[end + 1] = '\n';
    }
    return text;
}

Examples examplesOfLines(const std::string& text, const fs::path& path) {
    Examples examples{ExampleKind::Texts, path, {}, makeKey("lines", text)};
    int64_t number = 0;
    for (std::string& line : split(text, '\n')) {
        ++number;
        if (line.find_first_not_of(" \t") != std::string::npos) {
            examples.items.push_back({std::move(line), "", number});
        }
    }
    if (examples.items.empty()) {
        failAt(path, "it holds no text to calibrate on.");
    }
    return examples;
}

} // namespace

Calibration::Calibration(Job& job, Model model, CalibrationSettings settings, DeviceRequest device)
    : model_(std::move(model)), settings_(std::move(settings)), device_(device) {
    if (exampleKindOf(model_)) {
        readExampleData(job);
    } else {
        readLanguageData(job);
    }
    // The tokenizer goes by what it does, since its file may be one that a recipe has only described.
    key_ = makeKey("calibration", network_.key, dataHash_, settings_.context.value_or(0), settings_.text.empty(),
                   tokenizer_ ? tokenizer_->encode(job, builtInEvaluationText()) : Sequence(),
                   chatFormatOf(model_.container), environmentVariable("WEIGHTSCOPE_DTYPE"));
}

void Calibration::readLanguageData(Job& job) {
    network_ = {networkOf(job, model_)};
    if (settings_.path() != settings_.text) {
        failAt(network_.path, "it is a language model, which is calibrated on a text and not on examples.");
    }
    tokenizer_ = calibrationTokenizer(job, model_);
    text_ = settings_.text.empty() ? "" : readProse(settings_.text);
    dataHash_ = hashText(makeKey("calibration data", settings_.isTextOnly ? "" : ownTextPrompts(), text_));
}

void Calibration::readExampleData(Job& job) {
    network_ = encoderOf(job, model_);
    const bool takesPictures = network_.kind == ExampleKind::Pictures;
    if (takesPictures == settings_.images.empty()) {
        failAt(network_.path, "it is calibrated on {}.",
               takesPictures ? "pictures; give a folder of them" : "texts and not on pictures; give a table");
    }
    if (!takesPictures) {
        tokenizer_ = fittingTokenizer(job, model_);
    }
    if (settings_.path() != settings_.text) {
        examples_ = partOf(readExamples(job, network_.kind, settings_.path()), false);
    } else if (settings_.text.empty()) {
        examples_ = examplesOfLines(withSentencesOnLines(builtInEvaluationText()) + "\n" + ownTextPrompts(), {});
    } else {
        examples_ = examplesOfLines(readProse(settings_.text), settings_.text);
    }
    dataHash_ = hashText(examples_.key);
}

Examples heldOutPartOf(const Examples& examples) {
    return partOf(examples, true);
}

bool Calibration::isScarce() const {
    return examples_.items.empty() ? settings_.isTextOnly && text_.size() < 500 : examples_.size() < 16;
}

std::string Calibration::dataName() const {
    if (!examples_.items.empty()) {
        return settings_.path().empty() ? "a few built-in sentences; a table of your own texts does better"
                                        : settings_.path();
    }
    return settings_.isTextOnly ? settings_.text
                                : "the model's own text" + (settings_.text.empty() ? "" : " and " + settings_.text);
}

std::vector<States> Calibration::embedExamples(Session& session, const Walk& walk) const {
    if (walk.heldOutLength > 0) {
        failAt(network_.path, "it predicts no text, so the effect of each tensor on its output is not measured.");
    }
    // A convolutional network has one row for a picture, and about the values of a vision transformer's 197.
    const int64_t leastRows = network_.kind == ExampleKind::Pictures ? 192 : 16;
    Examples some = examples_.evenlySpaced(std::max<int64_t>(walk.mostTokens / leastRows, 1));
    const auto runnerOfSome = [&] { return ExampleRunner(session, network_, model_, some, settings_.context); };
    if (const int64_t rows = runnerOfSome().rowsOf({0, some.size()}); rows > walk.mostTokens) {
        some = examples_.evenlySpaced(std::max<int64_t>(some.size() * walk.mostTokens / rows, 1));
    }
    const ExampleRunner runner = runnerOfSome();
    session.job().beginStage("Reading the examples", some.size());
    std::vector<States> passes;
    for (Range pass; pass.end() < some.size(); session.job().advance(pass.count)) {
        passes.push_back(runner.embedExamples(pass = runner.passFrom(pass.end())));
    }
    return walk.isOnePass ? std::vector{joined(passes)} : passes;
}

int64_t Calibration::windowLength() const {
    return settings_.context.value_or(std::min(usualContext, network_.context));
}

std::vector<Calibration::Sequence> Calibration::sequences(const Runner& runner, const Walk& walk) const {
    const bool isHeldOut = walk.heldOutLength > 0;
    int64_t mostTokens = walk.mostTokens;
    Job& job = runner.session().job();
    const int64_t context = contextFor(runner.session(), network_, settings_.context);
    std::vector<Sequence> windows;
    if (!settings_.text.empty()) {
        const Sequence tokens = tokensToScore(job, *tokenizer_, text_);
        const Sequence opening = promptTokens(job, *tokenizer_, "");
        for (auto first = tokens.begin(); first != tokens.end(); first += std::ssize(windows.back())) {
            Sequence& window = windows.emplace_back(first, first + std::min(context, tokens.end() - first));
            // A model that was trained with a first token of its own computes badly without it.
            window.front() = opening.empty() ? window.front() : opening.front();
        }
    }
    std::vector<Sequence> own;
    if (!settings_.isTextOnly) {
        own = sampleOwnText(runner, *tokenizer_, chatFormatOf(model_.container));
        const int64_t length = std::ssize(own.front());
        own = evenlySpaced(
            own, static_cast<size_t>(std::max<int64_t>(mostTokens / (windows.empty() ? 1 : 2) / length, 1)), isHeldOut);
        mostTokens -= std::ssize(own) * length;
    }
    windows = evenlySpaced(windows, static_cast<size_t>(std::max<int64_t>(mostTokens / context, 1)), isHeldOut);
    own.insert(own.end(), windows.begin(), windows.end());
    if (isHeldOut) {
        // Scoring takes sequences of one length.
        const auto length = std::min(static_cast<size_t>(walk.heldOutLength), own.front().size());
        std::erase_if(own, [&](const Sequence& sequence) { return sequence.size() < length; });
        own = evenlySpaced(own, mostHeldOutSequences, false);
        std::ranges::for_each(own, [&](Sequence& sequence) { sequence.resize(length); });
    }
    return own;
}

std::vector<States> Calibration::embed(const Runner& runner, const Walk& walk) const {
    const int64_t most = walk.isOnePass ? INT64_MAX : tokensPerPass(runner.session(), network_, windowLength());
    std::vector<States> passes;
    Sequence tokens;
    std::vector<int64_t> lengths;
    const auto endPass = [&] { passes.push_back(runner.embed(std::exchange(tokens, {}), std::exchange(lengths, {}))); };
    for (const Sequence& sequence : sequences(runner, walk)) {
        if (!tokens.empty() && std::ssize(tokens) + std::ssize(sequence) > most) {
            endPass();
        }
        tokens.insert(tokens.end(), sequence.begin(), sequence.end());
        lengths.push_back(std::ssize(sequence));
    }
    endPass();
    return passes;
}

void Calibration::walk(Job& job, const std::function<std::optional<Walk>()>& plan) const {
    const std::unique_lock turn = waitForTurn(job);
    const std::optional<Walk> first = plan();
    if (!first) {
        return;
    }
    trimDiskCache();
    keepLargeBlocksOffHeap();
    const RunSettings settings{.device = device_, .precision = RunPrecision::Fastest, .fallsBackToCpu = true};
    bool isFirst = true;
    runInSession(job, settings, operationsOf(*first), [&](Session& session) {
        for (const std::string& warning : session.report().warnings) {
            spdlog::warn("{}", warning);
        }
        // After a lack of memory, it goes on from the results that are in the cache.
        if (const std::optional<Walk> walk = std::exchange(isFirst, false) ? first : plan()) {
            take(session, *walk);
        }
    });
    trimDiskCache();
}

double Calibration::operationsOf(const Walk& walk) const {
    const double tokens =
        !examples_.items.empty()
            ? network_.tokensIn(examples_)
            : static_cast<double>(text_.size()) / 4 + (settings_.isTextOnly ? 0 : static_cast<double>(ownTextTokens));
    // One pass is for XᵀX, and often for two models.
    return network_.operationsPerToken() * std::min(tokens, static_cast<double>(walk.mostTokens)) *
           static_cast<double>(walk.isOnePass ? 3 : walk.runsOfEachLayer);
}

void Calibration::take(Session& session, const Walk& walk) const {
    Job& job = session.job();
    const Runner runner(session, network_);
    std::vector<States> passes = examples_.items.empty() ? embed(runner, walk) : embedExamples(session, walk);
    if (walk.begin) {
        std::ranges::for_each(passes, std::bind_front(walk.begin, std::cref(runner)));
    }
    const SavedStates saved(makeKey("walk", walk.key, passes.size()));
    int64_t layer = saved.restore(job, passes, walk.firstUnfinished);
    int64_t rows = 0;
    for (const States& states : passes) {
        rows += states.rows();
    }
    job.beginStage("Calibrating", walk.runsOfEachLayer * rows * (walk.end - layer + (walk.finish ? 1 : 0)));
    try {
        for (; layer < walk.end; ++layer) {
            std::vector<States> next = passes;
            walk.step(runner, layer, next);
            passes = std::move(next);
            model_.requireUnchanged();
        }
        if (std::vector<States> last = passes; walk.finish) {
            walk.finish(runner, last);
        }
    } catch (const Cancelled&) {
        saved.save(passes, layer);
        throw;
    }
    saved.remove();
}

} // namespace ws
