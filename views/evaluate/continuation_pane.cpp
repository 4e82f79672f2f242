#include "evaluate/continuation_pane.h"

#include "base/text.h"
#include "common/number_box.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "evaluate/prose_view.h"
#include "evaluate/wording.h"
#include "model/tokenizer_fit.h"

#include <QLineEdit>

namespace ws {
namespace {

constexpr int usualLength = 48;
constexpr int longestLength = 2048;

void write(ProseView& view, const QString& prompt, std::string_view text, size_t sharedBytes, QColor colour) {
    QTextCharFormat given;
    given.setForeground(theme::colours().muted);
    QTextCharFormat parted;
    parted.setBackground(ProseView::tint(colour, 0.26));
    sharedBytes = std::min(sharedBytes, text.size());
    view.rewrite([&](QTextCursor& cursor) {
        cursor.insertText(shownProse(prompt.toStdString()), given);
        cursor.insertText(shownProse(text.substr(0, sharedBytes)), QTextCharFormat());
        cursor.insertText(shownProse(text.substr(sharedBytes)), parted);
    });
}

std::string endingOf(const Continuation& continuation) {
    std::string count = countOf(std::ssize(continuation.tokens), "token");
    switch (continuation.ending) {
    case Continuation::Ending::EndToken:
        return count + ", then it ended";
    case Continuation::Ending::Context:
        return count + ", to the end of its context";
    default:
        return count;
    }
}

} // namespace

ContinuationPane::ContinuationPane()
    : EvaluationPane({"continuation", "Continuations", "Generate", "What would each model write?",
                      "Both go on from the prompt, always taking the likeliest token, so any difference between them "
                      "comes from the edit."}),
      prompt_(makeSearchBox("prompt", "The prompt", "A prompt to go on from")), length_(new NumberBox),
      parting_(makeLabel({}, "heading")), sides_{makeSide("originalContinuation", "The original's continuation"),
                                                 makeSide("editedContinuation", "The other side's continuation")} {
    prompt_->setText("Once upon a time");
    length_->setObjectName("mostTokens");
    length_->setAccessibleName("The most tokens to generate");
    length_->setRange(1, longestLength);
    length_->setValue(usualLength);
    length_->setSuffix(" tokens");
    length_->setButtonSymbols(QAbstractSpinBox::NoButtons);
    length_->setAlignment(Qt::AlignRight);
    length_->setFixedWidth(96);
    parting_->setObjectName("parting");
    sides_[0].title->setText("Original");
    QHBoxLayout* cards = makeRow({sides_[0].card, sides_[1].card}, 10);
    cards->setStretch(0, 1);
    cards->setStretch(1, 1);
    auto* results = new QWidget;
    results->setLayout(makeColumn({parting_, cards}, 10));
    setParts(makeRow({makeLabel("Prompt", "muted"), prompt_, length_}, 10), results);
    connect(prompt_, &QLineEdit::returnPressed, this, &EvaluationPane::runWanted);
    connect(prompt_, &QLineEdit::textChanged, this, &EvaluationPane::optionsChanged);
    connect(length_, &QSpinBox::valueChanged, this, &EvaluationPane::optionsChanged);
    connect(theme::notifier(), &theme::Notifier::changed, this, &ContinuationPane::showTexts);
}

ContinuationPane::Side ContinuationPane::makeSide(const char* name, const QString& accessibleName) {
    const Side side{makeFrame("sheet"), new ElidedLabel("muted"), makeLabel({}, "caption"),
                    new ProseView(name, accessibleName)};
    QHBoxLayout* header = makeRow({side.title, side.ending}, 8, {0, 0, 10, 0});
    header->setStretch(0, 1);
    side.card->setLayout(makeColumn({header, side.text}, 10, {18, 14, 8, 12}));
    return side;
}

EvaluationPane::Work ContinuationPane::prepare(const EvaluationInputs& inputs) {
    ranPrompt_ = prompt_->text();
    ranLength_ = length_->value();
    for (Side& side : sides_) {
        side.continuation = {};
    }
    sides_[1].card->setHidden(!inputs.hasOtherSide());
    return [this, inputs, prompt = ranPrompt_.toStdString(), length = ranLength_](Job& job, const Post& post) {
        const TokenizerPtr tokenizer = fittingTokenizer(job, *inputs.model);
        const OtherSide other = openOtherSide(job, inputs, prompt);
        const std::array models{inputs.model, other.model};
        for (size_t side = 0; side < models.size() && models[side]; ++side) {
            const auto report = [&](const Continuation& continuation) {
                post([this, side, continuation, tokenizer, other, length] {
                    tokenizer_ = tokenizer;
                    sides_[side].continuation = continuation;
                    sides_[1].title->setText(shown(other.title));
                    showTexts();
                    showResults(continuation.run, other.warnings,
                                QString("%1 of %2 tokens").arg(continuation.tokens.size()).arg(length));
                });
            };
            report(generate(job, *models[side], *tokenizer, prompt, length, inputs.settings, report));
        }
    };
}

const char* ContinuationPane::changeIn(const EvaluationInputs& now) const {
    return firstChange({runInputs().changeOfModelOrSettings(now), runInputs().changeOfOtherSide(now),
                        prompt_->text() != ranPrompt_ ? "The prompt has changed" : nullptr,
                        length_->value() != ranLength_ ? "The length has changed" : nullptr});
}

void ContinuationPane::showTexts() {
    if (!tokenizer_) {
        return;
    }
    const std::optional<Parting> parting = partingOf(sides_[0].continuation, sides_[1].continuation, *tokenizer_);
    for (size_t side = 0; side < sides_.size(); ++side) {
        const Continuation& continuation = sides_[side].continuation;
        write(*sides_[side].text, ranPrompt_, continuation.text, parting ? parting->sharedBytes : std::string::npos,
              theme::series(side));
        sides_[side].ending->setText(shown(endingOf(continuation)));
    }
}

void ContinuationPane::refresh() {
    const Continuation& first = sides_[0].continuation;
    const Continuation& second = sides_[1].continuation;
    const std::optional<Parting> parting = partingOf(first, second, *tokenizer_);
    const int64_t compared = std::min(std::ssize(first.tokens), std::ssize(second.tokens));
    std::string text;
    if (parting) {
        text = parting->sharedTokens == 0
                   ? "They part at the first token"
                   : "They part after " + countOf(static_cast<int64_t>(parting->sharedTokens), "token");
    } else if (second.ending != Continuation::Ending::NotYet && first.tokens == second.tokens) {
        text = "They write the same";
    } else {
        text = compared > 0 ? "They agree on the first " + countOf(compared, "token") : "The original goes first";
    }
    parting_->setText(shown(text));
    parting_->setHidden(!runInputs().hasOtherSide());
}

} // namespace ws
