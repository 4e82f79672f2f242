#include "evaluate/answers_pane.h"

#include "base/text.h"
#include "base/unicode.h"
#include "common/splitter.h"
#include "common/widgets.h"
#include "evaluate/wording.h"
#include "inference/evaluation/evaluate_examples.h"
#include "inference/inputs/pictures.h"
#include "study/experiments/experiment_recorder.h"

#include <QListWidget>
#include <QPainter>

namespace ws {

struct AnswersPane::Answers {
    std::shared_ptr<const Examples> examples;
    ExampleEvaluation evaluation;
    std::vector<size_t> listed;
    std::map<size_t, QImage> thumbnails{}; ///< By example

    const std::string& nameOf(int64_t index) const { return evaluation.classes[static_cast<size_t>(index)]; }
    /// "tench" of "tench, Tinca tinca".
    std::string shortNameOf(int64_t index) const { return nameOf(index).substr(0, nameOf(index).find(',')); }
};

namespace {

using Answers = AnswersPane::Answers;

constexpr size_t mostThumbnails = 100;
constexpr int thumbnailSide = 128;
/// Twice as fine as shown, for dense screens.
constexpr int thumbnailPixels = 2 * thumbnailSide;

std::span<const size_t> picturedOf(const Answers& answers) {
    const size_t most = answers.examples->kind == ExampleKind::Pictures ? mostThumbnails : 0;
    return std::span(answers.listed).first(std::min(answers.listed.size(), most));
}

/// On a job's thread. Those that `known` has are not decoded again.
std::map<size_t, QImage> thumbnailsFor(const Job& job, const Answers& answers, const std::map<size_t, QImage>& known) {
    std::map<size_t, QImage> images;
    for (const size_t example : picturedOf(answers)) {
        if (known.contains(example)) {
            images[example] = known.at(example);
            continue;
        }
        const Thumbnail small =
            thumbnailOf(job, answers.examples->pathOf(static_cast<int64_t>(example)), thumbnailPixels);
        QImage& square = images[example] =
            QImage(thumbnailPixels, thumbnailPixels, QImage::Format_ARGB32_Premultiplied);
        square.fill(Qt::transparent);
        QPainter(&square).drawImage(
            (thumbnailPixels - small.width) / 2, thumbnailPixels - small.height,
            QImage(small.pixels.data(), small.width, small.height, qsizetype{3} * small.width, QImage::Format_RGB888));
    }
    return images;
}

std::string answerText(const Answers& answers, const Answer& answer) {
    return fmt::format("{} ({:.0f}%)", answers.shortNameOf(answer.best), 100 * answer.probability);
}

std::string describeExample(const Answers& answers, size_t example) {
    constexpr size_t longestShown = 400;
    const ExampleScore& score = answers.evaluation.scores[example];
    const std::string& input = answers.examples->items[example].input;
    std::vector<std::string> parts{input.substr(0, startOfCharacter(input, longestShown)) +
                                   (input.size() > longestShown ? "…" : "")};
    if (score.label) {
        parts.push_back("label: " + answers.nameOf(*score.label));
    }
    parts.push_back(answers.evaluation.classes.empty()
                        ? "cosine " + formatCosine(score.cosine)
                        : answerText(answers, score.original) +
                              (answers.evaluation.edited ? " → " + answerText(answers, score.edited) : ""));
    return join(parts, "  ·  ");
}

std::vector<Table::Column> answerColumns(const std::shared_ptr<const Answers>& answers) {
    const auto at = [answers](size_t item) -> const ExampleScore& { return answers->evaluation.scores[item]; };
    const ExampleEvaluation& evaluation = answers->evaluation;
    std::vector<Table::Column> columns{{answers->examples->kind == ExampleKind::Texts ? "Text" : "Picture", 0,
                                        [answers](size_t item) { return answers->examples->items[item].input; }}};
    if (evaluation.classes.empty()) {
        columns.push_back({"Cosine", 84, [at](size_t item) { return formatCosine(at(item).cosine); },
                           [at](size_t item) { return std::optional<double>(at(item).cosine); }});
        return columns;
    }
    if (evaluation.original.accuracy) {
        columns.push_back(
            {"Label", 120, [=](size_t item) { return answers->shortNameOf(at(item).label.value_or(0)); }});
    }
    columns.push_back({evaluation.edited ? "Before" : "Answer", 160,
                       [=](size_t item) { return answerText(*answers, at(item).original); }});
    if (evaluation.edited) {
        columns.push_back({"After", 160, [=](size_t item) { return answerText(*answers, at(item).edited); }});
        columns.push_back({"KL", 64, [at](size_t item) { return formatDivergence(at(item).divergence); },
                           [at](size_t item) { return std::optional<double>(at(item).divergence); }});
    }
    return columns;
}

std::string listHeading(const Answers& answers) {
    const ExampleEvaluation& evaluation = answers.evaluation;
    const int64_t count = std::ssize(answers.listed);
    if (!evaluation.edited) {
        return evaluation.original.accuracy ? countOf(count, "wrong answer")
               : count > 0                  ? countOf(count, "answer")
                                            : "";
    }
    return count == 0 ? "No answer changed"
                      : fmt::format("{} changed, the largest change first",
                                    countOf(count, evaluation.classes.empty() ? "embedding" : "answer"));
}

} // namespace

AnswersPane::AnswersPane()
    : EvaluationPane({"answers", "Answers", "Evaluate", "Does the model still work?",
                      "Evaluate runs your examples through the original and the edited model, and shows those whose "
                      "answers changed. Nothing leaves this machine."}),
      original_("originalAccuracy", {}, "The accuracy is how often the original chooses the label"),
      edited_("editedAccuracy", {}, "The other side's accuracy on the same examples"),
      divergence_("answerDivergence", "Mean KL divergence",
                  "How far the predictions have moved from the original's. 0 is not at all."),
      agreement_("answerAgreement", "Top-1 agreement", "How often both choose the same class"),
      cosine_("meanCosine", "Mean cosine", "Between the two embeddings of each example. 1 is unchanged."),
      heading_(makeLabel({}, "heading")), pictures_(new QListWidget),
      table_(new Table("answersTable", "The examples and their answers")), chosen_(makeParagraph({}, "caption")) {
    heading_->setObjectName("answersHeading");
    chosen_->setObjectName("chosenAnswer");
    chosen_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    pictures_->setObjectName("answersPictures");
    pictures_->setAccessibleName("The pictures of the first examples in the list");
    pictures_->setViewMode(QListView::IconMode);
    pictures_->setMovement(QListView::Static);
    pictures_->setResizeMode(QListView::Adjust);
    pictures_->setVerticalScrollMode(QAbstractItemView::ScrollPerPixel);
    pictures_->setIconSize({thumbnailSide, thumbnailSide});
    pictures_->setFrameShape(QFrame::NoFrame);
    pictures_->setSpacing(4);
    table_->setMinimumHeight(60);
    QVBoxLayout* column =
        makeColumn({makeHeadlineRow({original_, edited_, divergence_, agreement_, cosine_}), heading_,
                    new Splitter(Qt::Vertical, "answersRows", {{pictures_, 380}, {table_, 180}}), chosen_},
                   10);
    column->setStretch(2, 1);
    auto* results = new QWidget;
    results->setLayout(column);
    setParts(nullptr, results);
    connect(table_, &Table::itemChosen, this, &AnswersPane::showExample);
    connect(pictures_, &QListWidget::currentRowChanged, this, [this](int row) {
        if (row >= 0) {
            table_->selectItem(answers_->listed[static_cast<size_t>(row)]);
        }
    });
}

EvaluationPane::Work AnswersPane::prepare(const EvaluationInputs& inputs) {
    return [this, inputs](Job& job, const Post& post) {
        const auto examples = std::make_shared<const Examples>(inputs.readChosenExamples(job));
        const OtherSide side = openOtherSide(job, inputs, "");
        std::map<size_t, QImage> thumbnails;
        const auto report = [&](const ExampleEvaluation& soFar) {
            auto answers = std::make_shared<Answers>(Answers{examples, soFar, soFar.notable()});
            answers->thumbnails = thumbnails = thumbnailsFor(job, *answers, thumbnails);
            post([this, side, answers] { adopt(answers, side); });
        };
        const ExampleEvaluation whole =
            evaluateExamples(job, *inputs.model, side.model.get(), *examples, inputs.settings, false, report);
        post([this, warning = keepExperiment(job, inputs, *examples, whole)] { showError(shown(warning)); });
    };
}

const char* AnswersPane::changeIn(const EvaluationInputs& now) const {
    return firstChange(
        {runInputs().changeOfModelOrSettings(now), runInputs().changeOfOtherSide(now), runInputs().changeOfText(now)});
}

void AnswersPane::adopt(std::shared_ptr<const Answers> answers, const OtherSide& side) {
    {
        // Emptying the list moves its current row, which is one of the earlier results.
        const QSignalBlocker quiet(pictures_);
        pictures_->clear();
    }
    answers_ = std::move(answers);
    const ExampleEvaluation& evaluation = answers_->evaluation;
    showFigures(side.title);
    heading_->setText(shown(listHeading(*answers_)));
    chosen_->clear();
    table_->setItems(answerColumns(answers_), answers_->listed);
    showPictures();
    showResults(evaluation.run, side.warnings,
                shown(fmt::format("{} of {}", formatCount(std::ssize(evaluation.scores)),
                                  countOf(answers_->examples->size(), "example"))));
}

void AnswersPane::showFigures(const std::string& otherTitle) {
    const ExampleEvaluation& evaluation = answers_->evaluation;
    const int64_t count = std::ssize(evaluation.scores);
    const Damage damage = evaluation.edited.value_or(Damage());
    const std::optional<double> accuracy = evaluation.original.accuracy;
    std::string note = accuracy                     ? "of " + countOf(count, "example")
                       : evaluation.classes.empty() ? "embedded"
                                                    : "without labels";
    note += evaluation.cutTexts > 0 ? fmt::format(", {} cut short", formatCount(evaluation.cutTexts)) : "";
    original_.caption->setText(accuracy ? "Original accuracy" : "Examples");
    original_.set(accuracy ? formatAgreement(*accuracy) : formatCount(count),
                  note + (evaluation.edited ? "" : ". Add a step to the recipe to compare."));
    edited_.caption->setText(shown(otherTitle));
    edited_.set(formatAgreement(damage.accuracy.value_or(0)),
                fmt::format("{:+.1f} points", 100 * (damage.accuracy.value_or(0) - accuracy.value_or(0))));
    divergence_.set(formatDivergence(damage.meanDivergence), "nats an example");
    agreement_.set(formatAgreement(damage.topAgreement), "of " + countOf(count, "example"));
    cosine_.set(formatCosine(damage.cosine.value_or(1)), "after the model's own pooling");
    edited_.box->setHidden(!damage.accuracy);
    cosine_.box->setHidden(!damage.cosine);
    for (const Headline& headline : {divergence_, agreement_}) {
        headline.box->setHidden(!evaluation.edited || damage.cosine.has_value());
    }
}

void AnswersPane::showPictures() {
    const ExampleEvaluation& evaluation = answers_->evaluation;
    for (const size_t example : picturedOf(*answers_)) {
        const ExampleScore& score = evaluation.scores[example];
        QString caption =
            shown(evaluation.classes.empty() ? formatCosine(score.cosine) : answers_->shortNameOf(score.original.best));
        if (evaluation.edited && !evaluation.classes.empty()) {
            caption += "\n→ " + shown(answers_->shortNameOf(score.edited.best));
        }
        auto* item = new QListWidgetItem(QPixmap::fromImage(answers_->thumbnails.at(example)), caption, pictures_);
        item->setToolTip(shownAsTooltip(describeExample(*answers_, example)));
        item->setSizeHint({thumbnailSide + 12, thumbnailSide + 3 * fontMetrics().height()});
    }
    pictures_->setHidden(pictures_->count() == 0);
}

void AnswersPane::showExample(size_t example) {
    chosen_->setText(shown(describeExample(*answers_, example)));
    const QSignalBlocker quiet(pictures_);
    pictures_->setCurrentRow(static_cast<int>(std::ranges::find(answers_->listed, example) - answers_->listed.begin()));
}

} // namespace ws
