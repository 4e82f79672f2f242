#include "evaluate/example_source.h"

#include "common/file_dialogs.h"
#include "common/widgets.h"

#include <QDragEnterEvent>
#include <QFileDialog>
#include <QLineEdit>

namespace ws {

ExampleSource::ExampleSource()
    : heading_(makeLabel({}, "heading")), path_(new QLineEdit), hint_(makeParagraph({}, "caption")) {
    setAcceptDrops(true);
    path_->setObjectName("evaluateExamples");
    path_->setAccessibleName("The examples to evaluate on");
    path_->setAcceptDrops(false);
    QPushButton* choose = makeButton("Choose…", "evaluateExamplesFile", "link");
    setLayout(makeColumn({makeRow({heading_, nullptr, choose}), path_, hint_}, 6));
    connect(path_, &QLineEdit::textChanged, this, &ExampleSource::changed);
    connect(path_, &QLineEdit::returnPressed, this, &ExampleSource::runWanted);
    connect(choose, &QPushButton::clicked, this, [this] {
        const QString chosen = kind_ == ExampleKind::Texts
                                   ? QFileDialog::getOpenFileName(this, "Choose a table", {},
                                                                  "Tables (*.csv *.tsv *.jsonl *.txt);;All files (*)")
                                   : QFileDialog::getExistingDirectory(this, "Choose a folder of pictures");
        if (!chosen.isEmpty()) {
            path_->setText(chosen);
        }
    });
}

void ExampleSource::setKind(ExampleKind kind) {
    kind_ = kind;
    const bool isTable = kind == ExampleKind::Texts;
    heading_->setText(isTable ? "Table" : "Pictures");
    path_->setPlaceholderText(isTable ? "A path, or drop a file here" : "A path, or drop a folder here");
    hint_->setText(isTable ? "CSV, TSV or JSON lines, with a column “text” or “sentence”. A column “label” of classes' "
                             "names or indices gives the accuracy."
                           : "A folder of JPEG, PNG or WebP files. Subfolders with classes' names or indices give the "
                             "accuracy.");
}

std::string ExampleSource::path() const {
    return withHomeExpanded(path_->text().trimmed()).toStdString();
}

void ExampleSource::dragEnterEvent(QDragEnterEvent* event) {
    event->setAccepted(!droppedPaths(*event->mimeData()).isEmpty());
}

void ExampleSource::dropEvent(QDropEvent* event) {
    path_->setText(droppedPaths(*event->mimeData()).value(0));
    event->acceptProposedAction();
}

} // namespace ws
