#include "evaluate/text_source.h"

#include "base/text.h"
#include "common/file_dialogs.h"
#include "common/widgets.h"
#include "tokenizer/texts.h"

#include <QFileDialog>
#include <QMimeData>
#include <QPlainTextEdit>

namespace ws {
namespace {

constexpr qsizetype longestEdited = 30'000;
constexpr size_t previewBytes = 3000;

TextPtr share(std::string text) {
    return std::make_shared<const std::string>(std::move(text));
}

} // namespace

class TextSource::Editor final : public QPlainTextEdit {
public:
    explicit Editor(TextSource& source) : source_(source) {}

    /// `toPlainText` would turn a no-break space into a plain one, which is another token.
    QString exactText() const {
        return document()->toRawText().replace(QChar::ParagraphSeparator, '\n').replace(QChar::LineSeparator, '\n');
    }

private:
    bool canInsertFromMimeData(const QMimeData* mime) const override { return mime->hasText() || mime->hasUrls(); }

    void insertFromMimeData(const QMimeData* mime) override {
        if (const QStringList paths = droppedPaths(*mime); !paths.isEmpty()) {
            source_.open(paths.front());
            return;
        }
        const QString pasted = mime->text().replace("\r\n", "\n").replace('\r', '\n');
        if (document()->characterCount() + pasted.size() <= longestEdited) {
            insertPlainText(pasted);
            return;
        }
        const QTextCursor cursor = textCursor();
        const QString whole =
            exactText().replace(cursor.selectionStart(), cursor.selectionEnd() - cursor.selectionStart(), pasted);
        source_.reader_.abandon();
        source_.hold(share(whole.toStdString()), "Your text");
    }

    TextSource& source_;
};

TextSource::TextSource(Workspace& workspace)
    : editor_(new Editor(*this)), origin_(new ElidedLabel("caption")), error_(new Banner("error", "evaluateTextError")),
      reader_(workspace, Priority::Interactive) {
    editor_->setObjectName("evaluateText");
    editor_->setAccessibleName("The text to evaluate on");
    editor_->setProperty("kind", "box");
    editor_->setPlaceholderText("Type or paste a text, or drop a file here");
    editor_->setTabChangesFocus(true);
    editor_->setMinimumHeight(70);
    editor_->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Ignored);
    origin_->setObjectName("evaluateTextOrigin");
    QPushButton* file = makeButton("Open…", "evaluateTextFile", "link");
    QPushButton* builtIn = makeButton("Built-in", "evaluateBuiltIn", "link");
    QPushButton* clear = makeButton("Clear", "evaluateClear", "link");
    QVBoxLayout* column = makeColumn(
        {makeRow({makeLabel("Text", "heading"), nullptr, file, builtIn, clear}, 10), editor_, origin_, error_}, 6);
    column->setStretchFactor(editor_, 1);
    setLayout(column);
    useBuiltIn();

    connect(editor_, &QPlainTextEdit::textChanged, this, [this] {
        reader_.abandon();
        adopt(share(editor_->exactText().toStdString()), "Your text");
    });
    connect(file, &QPushButton::clicked, this, [this] { open(QFileDialog::getOpenFileName(this, "Open a text")); });
    connect(builtIn, &QPushButton::clicked, this, &TextSource::useBuiltIn);
    connect(clear, &QPushButton::clicked, this, [this] {
        reader_.abandon();
        hold(share({}), "Your text");
        editor_->setFocus();
    });
    connect(&reader_, &Worker::failed, error_, &Banner::setMessage);
}

void TextSource::useBuiltIn() {
    reader_.abandon();
    hold(share(std::string(builtInEvaluationText())), "The built-in text");
}

void TextSource::open(const QString& path) {
    if (!path.isEmpty()) {
        const fs::path file = path.toStdString();
        Q_EMIT fileOpened(file);
        reader_.run([file](Job&) { return share(readProse(file)); },
                    [this, file](const TextPtr& text) { hold(text, shown(file.filename().string())); });
    }
}

void TextSource::hold(TextPtr text, const QString& origin) {
    const bool isLong = std::ssize(*text) > longestEdited;
    {
        const QSignalBlocker quiet(editor_);
        editor_->setPlainText(isLong ? QString::fromStdString(text->substr(0, previewBytes)).chopped(3) + "…"
                                     : QString::fromStdString(*text));
    }
    editor_->setReadOnly(isLong);
    adopt(std::move(text), isLong ? "The start of " + (origin == "Your text" ? "your text" : origin) : origin);
}

void TextSource::adopt(TextPtr text, const QString& origin) {
    text_ = std::move(text);
    origin_->setText(origin + "  ·  " + shown(formatBytes(std::ssize(*text_))));
    error_->setMessage({});
    Q_EMIT changed();
}

} // namespace ws
