#include "quantize/size_pane.h"

#include "base/typed_values.h"
#include "common/progress_strip.h"
#include "common/widgets.h"
#include "compute/loader.h"
#include "plots/scatter_plot.h"
#include "study/tradeoff.h"

#include <QLineEdit>

namespace ws {
namespace {

enum LimitRow : uint8_t { FileSize, AverageBits, GpuMemory };

QLineEdit* makeLimitBox(const char* name, const QString& accessibleName) {
    auto* box = new QLineEdit;
    box->setObjectName(name);
    box->setAccessibleName(accessibleName);
    return box;
}

} // namespace

SizePane::SizePane(Document& document)
    : document_(document), worker_(document.workspace(), Priority::Background),
      kind_(makeCompactPicker({"File size", "Bits per weight", "GPU memory"}, "sizeKind", "What limits the size")),
      size_(makeLimitBox("sizeLimit", "The limit")),
      context_(makeLimitBox("sizeContext", "The context that must fit too")),
      runtime_(makeCompactPicker({"llama.cpp", "vLLM"}, "sizeRuntime", "The runtime")),
      fit_(makeButton("Fit", "fitSize", "primary")),
      plot_(new ScatterPlot("sizeCurve", "Quality against size",
                            "Click a point to quantize to it. Lower and further left is better.")),
      error_(new Banner("error", "sizeError")) {
    context_->setPlaceholderText("Context: 8k");
    plot_->setJoinedSeries(0);
    QVBoxLayout* column = makeColumn(
        {makeRow({kind_, size_, context_, runtime_, fit_}, 6), error_, plot_, new ProgressStrip(worker_, true)}, 4,
        {14, 4, 10, 6});
    column->setStretchFactor(plot_, 1);
    setLayout(column);
    const auto fitTyped = [this] { fit([this] { return typedLimit(); }); };
    connect(fit_, &QPushButton::clicked, this,
            [this, fitTyped] { worker_.isBusy() ? worker_.requestStop() : fitTyped(); });
    connect(size_, &QLineEdit::returnPressed, this, fitTyped);
    connect(context_, &QLineEdit::returnPressed, this, fitTyped);
    connect(kind_, &Picker::currentIndexChanged, this, &SizePane::showControls);
    connect(runtime_, &Picker::currentIndexChanged, this, &SizePane::forgetStaleSearch);
    connect(&document, &Document::recipeChanged, this, &SizePane::forgetStaleSearch);
    connect(&document, &Document::modelOpened, this, &SizePane::forgetStaleSearch);
    connect(plot_, &ScatterPlot::pointChosen, this, &SizePane::choose);
    connect(&worker_, &Worker::busyChanged, this, &SizePane::showControls);
    connect(&worker_, &Worker::failed, error_, &Banner::setMessage);
    showControls();
    present();
}

void SizePane::showControls() {
    const int kind = kind_->currentIndex();
    size_->setPlaceholderText(kind == FileSize ? "700 MB, or 30%" : kind == AverageBits ? "4.25" : "12 GB");
    context_->setVisible(kind == GpuMemory);
    fit_->setText(worker_.isBusy() ? "Stop" : "Fit");
}

Target SizePane::target() const {
    return runtime_->currentIndex() == 0 ? Target::Gguf : Target::Folder;
}

Recipe SizePane::searchedRecipe() const {
    Recipe recipe =
        withQuantization(document_.recipe(), requireQuantizationType(target() == Target::Gguf ? "q4_0" : "w4a16"));
    auto& step = std::get<QuantizeStep>(recipe.steps.back().edit);
    step.tensorTypes.clear();
    step.method = step.imatrix.empty() ? step.method.value_or(QuantizeStep::Method::Feedback) : step.method;
    return recipe;
}

SizeLimit SizePane::typedLimit() const {
    const std::string text = size_->text().toStdString();
    if (kind_->currentIndex() != GpuMemory) {
        return kind_->currentIndex() == FileSize ? SizeLimit::parseSize(text) : SizeLimit::parseBits(text);
    }
    const std::string typed = context_->text().trimmed().toStdString();
    const std::optional<int64_t> context = parseCount(typed.empty() ? "8k" : typed);
    if (!context) {
        fail<UsageError>("'{}' is not a number of tokens; write one such as 8192 or 32k.", typed);
    }
    return SizeLimit::parseMemory(text, context);
}

void SizePane::forgetStaleSearch() {
    if (!document_.opened()) {
        return;
    }
    if (std::tuple now{document_.opened()->model, searchedRecipe(), target()}; now != searched_) {
        searched_ = std::move(now);
        worker_.abandon();
        search_ = nullptr;
        chosen_.reset();
        present();
    }
}

void SizePane::fit(const std::function<SizeLimit()>& limit) {
    forgetStaleSearch();
    error_->setMessage({});
    try {
        worker_.run(
            [searched = searched_, known = search_, wanted = limit()](Job& job) {
                std::shared_ptr<const SizeSearch> search = known;
                if (!search) {
                    const auto& [model, recipe, target] = searched;
                    const auto fresh =
                        std::make_shared<SizeSearch>(job, model, recipe, target, chooseBackend({}, job.threads()));
                    fresh->budgetFor(wanted);
                    fresh->measure(job);
                    search = fresh;
                }
                const int64_t budget = search->budgetFor(wanted);
                return std::tuple(search, search->recipeWithin(job, budget), search->pointWithin(budget));
            },
            [this](const auto& found) {
                document_.setRecipe(std::get<Recipe>(found), "Fit to a size");
                search_ = std::get<0>(found);
                chosen_ = std::get<SizePoint>(found);
                present();
                Q_EMIT typesChosen();
            });
    } catch (const UsageError& error) {
        error_->setMessage(shown(error.what()));
    }
}

void SizePane::choose(const QString& label) {
    if (const QuantizationType* mix = findQuantizationType(lowerCase(label.toStdString()))) {
        document_.setRecipe(withQuantization(searchedRecipe(), *mix), "Quantize to " + label);
        chosen_.reset();
        present();
        Q_EMIT typesChosen();
    } else {
        kind_->setCurrentIndex(FileSize);
        size_->setText(label);
        fit([this] { return typedLimit(); });
    }
}

void SizePane::present() {
    plot_->setNotice(search_ ? ""
                             : "Give a size. The model is run to find what each tensor needs, which takes minutes.");
    std::vector<ScatterPlot::Point> points;
    std::vector<SizePoint> found = search_ ? search_->curve() : std::vector<SizePoint>();
    if (search_) {
        // The smallest sizes can ruin a model, and would push all the useful ones below the axis.
        const double worstMix = std::ranges::max(search_->mixes(), {}, &SizePoint::divergence).divergence;
        std::erase_if(found, [worstMix](const SizePoint& point) { return point.divergence > 2 * worstMix; });
    }
    const double unit = !found.empty() && found.back().bytes >= 2'000'000'000 ? 1e9 : 1e6;
    const auto add = [&](const SizePoint& point, bool isChosen) {
        const std::string size = formatBytes(point.bytes);
        const std::string label = point.type.empty() ? size : std::string(requireQuantizationType(point.type).label);
        points.push_back({shown(label),
                          shown(fmt::format("{}: {}, KL about {:.3g}", point.type.empty() ? "Fitted" : label, size,
                                            point.divergence)),
                          static_cast<double>(point.bytes) / unit, point.divergence, point.type.empty() ? 0U : 1U,
                          !point.type.empty(), isChosen});
    };
    std::ranges::for_each(found, [&](const SizePoint& point) { add(point, false); });
    if (search_) {
        const QuantizeStep* step = document_.recipe().quantization();
        for (const SizePoint& mix : search_->mixes()) {
            add(mix, !chosen_ && step != nullptr && step->type == mix.type);
        }
    }
    if (chosen_) {
        add(*chosen_, true);
    }
    plot_->setLabels(unit > 1e6 ? "Export size, GB" : "Export size, MB", "Estimated KL divergence");
    plot_->setPoints(std::move(points));
}

} // namespace ws
