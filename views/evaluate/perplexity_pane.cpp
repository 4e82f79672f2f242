#include "evaluate/perplexity_pane.h"

#include "base/text.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "evaluate/wording.h"
#include "study/experiments/experiment_recorder.h"

#include <QPainter>

namespace ws {
namespace {

/// The legend's bar of colours.
class Ramp final : public QWidget {
public:
    explicit Ramp(std::function<bool()> isSigned) : isSigned_(std::move(isSigned)) { setFixedSize(84, 10); }

private:
    void paintEvent(QPaintEvent* /*event*/) override {
        QPainter painter(this);
        const double lowest = isSigned_() ? -1 : 0;
        for (int x = 0; x < width(); ++x) {
            painter.fillRect(x, 0, 1, height(), damageColour(lowest + (1 - lowest) * x / (width() - 1)));
        }
        painter.setPen(theme::colours().line);
        painter.drawRect(rect().adjusted(0, 0, -1, -1));
    }

    std::function<bool()> isSigned_;
};

} // namespace

PerplexityPane::PerplexityPane()
    : EvaluationPane({"perplexity", "Perplexity", "Evaluate", "Does the model still work?",
                      "Evaluate runs the text through the original and the edited model, and shows which words the "
                      "edit hurt. Nothing leaves this machine."}),
      original_("originalPerplexity", "Original perplexity",
                "The exponential of the mean loss, with its standard error. Lower is better."),
      edited_("editedPerplexity", {}, "The other side's perplexity on the same tokens"),
      divergence_("meanDivergence", "Mean KL divergence",
                  "How far the predictions have moved from the original's. 0 is not at all."),
      agreement_("topAgreement", "Top-1 agreement", "How often both would choose the same next token"),
      text_(new DamageText), measure_(makeCompactPicker({"KL divergence", "Change in loss", "Original's loss"},
                                                        "damageMeasure", "Colour the tokens by")),
      low_(makeLabel({}, "caption")), high_(makeLabel({}, "caption")),
      worst_(makeButton("Next worst", "worstToken", "link")), previous_(makeButton("‹", "previousTextPage", "quiet")),
      next_(makeButton("›", "nextTextPage", "quiet")), page_(makeLabel({}, "caption")) {
    QVBoxLayout* column =
        makeColumn({makeHeadlineRow({original_, edited_, divergence_, agreement_}), makeTextCard()}, 10);
    column->setStretch(1, 1);
    auto* results = new QWidget;
    results->setLayout(column);
    setParts(nullptr, results);
}

QWidget* PerplexityPane::makeTextCard() {
    ramp_ = new Ramp([this] { return measure() == TokenMeasure::LossChange; });
    high_->setObjectName("damageScale");
    page_->setObjectName("textPage");
    previous_->setAccessibleName("The previous page of the text");
    next_->setAccessibleName("The next page of the text");
    worst_->setToolTip("Go to the tokens with the highest figures, one after another");
    connect(measure_, &Picker::currentIndexChanged, this, [this] { showText(false); });
    connect(text_, &DamageText::pageChanged, this, &PerplexityPane::showPages);
    connect(previous_, &QPushButton::clicked, this, [this] { text_->showPage(text_->page() - 1); });
    connect(next_, &QPushButton::clicked, this, [this] { text_->showPage(text_->page() + 1); });
    connect(worst_, &QPushButton::clicked, this, [this] {
        if (const std::vector<size_t>& ranked = marked_->highest[static_cast<size_t>(measure())]; !ranked.empty()) {
            text_->selectPiece(ranked[nextWorst_++ % ranked.size()]);
        }
    });
    QFrame* card = makeFrame("sheet");
    card->setLayout(makeColumn(
        {makeRow({measure_, makeRow({low_, ramp_, high_}, 6), nullptr, makeRow({previous_, page_, next_}, 0), worst_},
                 12, {0, 0, 10, 0}),
         text_},
        12, {18, 12, 8, 12}));
    return card;
}

EvaluationPane::Work PerplexityPane::prepare(const EvaluationInputs& inputs) {
    return [this, inputs](Job& job, const Post& post) {
        const OtherSide side = openOtherSide(job, inputs, *inputs.text);
        const auto report = [&](const Evaluation& evaluation) {
            post([this, side, marked = std::make_shared<const MarkedEvaluation>(evaluation)] { adopt(marked, side); });
        };
        const Evaluation whole = evaluate(job, *inputs.model, side.model.get(), *inputs.text, inputs.settings, report);
        report(whole);
        post([this, warning = keepExperiment(job, inputs, *inputs.text, whole)] { showError(shown(warning)); });
    };
}

const char* PerplexityPane::changeIn(const EvaluationInputs& now) const {
    return firstChange(
        {runInputs().changeOfModelOrSettings(now), runInputs().changeOfOtherSide(now), runInputs().changeOfText(now)});
}

void PerplexityPane::adopt(std::shared_ptr<const MarkedEvaluation> marked, const OtherSide& side) {
    const bool isAnother = !hasResults();
    marked_ = std::move(marked);
    const Evaluation& evaluation = marked_->evaluation;
    if (const bool isPair = evaluation.edited.has_value(); isPair != measure_->isEnabled()) {
        const QSignalBlocker quiet(measure_);
        measure_->setCurrentIndex(static_cast<int>(isPair ? TokenMeasure::Divergence : TokenMeasure::Loss));
        measure_->setEnabled(isPair);
    }
    showFigures(side.title);
    showResults(evaluation.run, side.warnings,
                shown(fmt::format("{} of {}", formatCount(std::ssize(evaluation.tokens)),
                                  countOf(evaluation.textTokens, "token"))));
    showText(isAnother);
}

void PerplexityPane::showFigures(const std::string& otherTitle) {
    const Evaluation& evaluation = marked_->evaluation;
    const std::string error = "± " + formatStandardError(evaluation.original.standardError);
    const std::string scored = countOf(evaluation.scored, "token");
    for (const Headline& headline : {edited_, divergence_, agreement_}) {
        headline.box->setHidden(!evaluation.edited);
    }
    if (!evaluation.edited) {
        original_.set(formatPerplexity(evaluation.original.value),
                      fmt::format("{} over {}, in windows of {}. Add a step to the recipe to compare.", error, scored,
                                  formatCount(evaluation.context)));
        return;
    }
    const Damage& damage = *evaluation.edited;
    original_.set(formatPerplexity(evaluation.original.value),
                  fmt::format("{}  ·  context {}", error, formatCount(evaluation.context)));
    edited_.caption->setText(shown(otherTitle));
    edited_.set(formatPerplexity(damage.perplexity.value),
                fmt::format("± {}  ·  {}", formatStandardError(damage.perplexity.standardError),
                            formatGrowth(evaluation.original.value, damage.perplexity.value)));
    divergence_.set(formatDivergence(damage.meanDivergence), "nats a token");
    agreement_.set(formatAgreement(damage.topAgreement), "of " + scored);
}

TokenMeasure PerplexityPane::measure() const {
    return static_cast<TokenMeasure>(measure_->currentIndex());
}

void PerplexityPane::showText(bool isAnother) {
    const QString scale = QString::number(marked_->scales[static_cast<size_t>(measure())]);
    low_->setText(measure() == TokenMeasure::LossChange ? "−" + scale : "0");
    high_->setText(scale + " nats");
    ramp_->update();
    nextWorst_ = 0;
    text_->setContent(marked_, measure(), isAnother);
}

void PerplexityPane::showPages() {
    page_->setText(QString("%1 of %2").arg(text_->page() + 1).arg(text_->pageCount()));
    previous_->setEnabled(text_->page() > 0);
    next_->setEnabled(text_->page() + 1 < text_->pageCount());
    for (QWidget* widget : std::initializer_list<QWidget*>{previous_, page_, next_}) {
        widget->setHidden(text_->pageCount() == 1);
    }
}

} // namespace ws
