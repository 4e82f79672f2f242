#include "window/status_line.h"

#include "common/progress_strip.h"
#include "common/widgets.h"

namespace ws {

StatusLine::StatusLine(Document& document) : text_(new ElidedLabel("muted")) {
    setProperty("kind", "footer");
    setFixedHeight(28);
    text_->setObjectName("statusText");
    Scanner* scanner = &document.scanner();
    QLabel* state = makeLabel({}, "caption");
    auto* progress = new ProgressStrip(scanner->worker(), false);
    progress->setFixedWidth(120);
    progress->setMeasured(true);
    QPushButton* stop = makeButton({}, "stopScan", "quiet");
    stop->hide();
    QHBoxLayout* row = makeRow({text_, state, progress, stop}, 8, {14, 1, 8, 0});
    row->setStretch(0, 1);
    setLayout(row);
    connect(stop, &QPushButton::clicked, scanner, [scanner] { scanner->setStopped(!scanner->isStopped()); });
    const auto showState = [=] {
        const bool isBusy = scanner->worker().isBusy();
        state->setText(isBusy ? "Reading the statistics" : scanner->isStopped() ? "The statistics are incomplete" : "");
        progress->setVisible(isBusy);
        stop->setText(isBusy ? "Stop" : "Resume");
        stop->setVisible(isBusy || scanner->isStopped());
    };
    connect(&scanner->worker(), &Worker::busyChanged, this, showState);
    connect(&document, &Document::modelOpened, this, showState);
    connect(&scanner->worker(), &Worker::failed, this, &StatusLine::setText);
}

void StatusLine::setText(const QString& text) {
    text_->setText(text);
}

} // namespace ws
