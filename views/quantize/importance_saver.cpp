#include "quantize/importance_saver.h"

#include "common/progress_strip.h"
#include "common/widgets.h"
#include "export/importance_export.h"

#include <QFileDialog>

namespace ws {
namespace {

constexpr const char* saveMatrixLabel = "Save importance matrix…";

} // namespace

ImportanceSaver::ImportanceSaver(Document& document)
    : document_(document), worker_(document.workspace(), Priority::Background),
      button_(makeButton(saveMatrixLabel, "saveImportance", "link")),
      result_(new Banner("caption", "importanceResult")) {
    button_->setToolTip("For llama-quantize, or for a later export");
    auto* progress = new ProgressStrip(worker_, true);
    progress->hide();
    setLayout(makeColumn({result_, progress}, 0, {14, 0, 10, 0}));
    connect(button_, &QPushButton::clicked, this, [this] { worker_.isBusy() ? worker_.requestStop() : start(); });
    connect(&worker_, &Worker::busyChanged, this, [this, progress] {
        button_->setText(worker_.isBusy() ? "Stop calibrating" : saveMatrixLabel);
        progress->setVisible(worker_.isBusy());
    });
    connect(&worker_, &Worker::failed, result_, &Banner::setMessage);
}

void ImportanceSaver::start() {
    const QString path = QFileDialog::getSaveFileName(window(), "Save the importance matrix",
                                                      QDir::home().filePath("imatrix.gguf"), "GGUF (*.gguf)");
    if (path.isEmpty()) {
        return;
    }
    const QuantizeStep* step = document_.recipe().quantization();
    result_->setMessage({});
    worker_.run(
        [model = document_.opened()->model, recipe = document_.recipe(), output = fs::path(path.toStdString()),
         settings = step != nullptr ? step->calibration : CalibrationSettings(),
         guard = document_.outputGuard()](Job& job) {
            guard(output);
            // The dialog has asked about replacing.
            return exportImportance(job, *model, recipe, settings, "auto", output, true);
        },
        [this](const WrittenImportance& written) { result_->setMessage(shown(written.summary)); });
}

} // namespace ws
