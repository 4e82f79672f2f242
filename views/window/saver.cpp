#include "window/saver.h"

#include "base/staging.h"
#include "common/file_dialogs.h"
#include "edit/recipe_file.h"
#include "export/destination.h"
#include "export/writer.h"
#include "plots/plot.h"
#include "structure/drawing_painter.h"
#include "study/diagram/diagram.h"

#include <spdlog/spdlog.h>

namespace ws {

Saver::Saver(const Document& document, QWidget* page) : QObject(page), document_(document), page_(page) {}

void Saver::savePlot(Plot& plot) {
    const QString path =
        askWhereToSave(page_, "Save the plot", plot.objectName(), {"PNG picture (*.png)", "PDF document (*.pdf)"});
    if (!path.isEmpty()) {
        const QByteArray bytes =
            plot.picture(path.endsWith(".pdf", Qt::CaseInsensitive) ? Plot::Format::Pdf : Plot::Format::Png);
        write(path,
              [bytes](Job&, const Model&, const fs::path& file) { writeTextFile(file, bytes.toStdString(), true); });
    }
}

void Saver::saveDiagram(const DiagramPtr& diagram) {
    const QString path =
        askWhereToSave(page_, "Save the structure", "structure", {"SVG drawing (*.svg)", "PNG picture (*.png)"});
    write(path,
          [diagram, isPng = path.endsWith(".png", Qt::CaseInsensitive)](Job&, const Model&, const fs::path& file) {
              writeTextFile(file, isPng ? pngOf(diagram->drawing()) : diagram->svg(), true);
          });
}

void Saver::saveRecipe(const RecipeFile& file) {
    write(askWhereToSave(page_, "Save the recipe", "recipe.json", {"Recipes (*.json)"}),
          [file](Job&, const Model&, const fs::path& path) {
              requireApartFromInputs(file.recipe.inputs(), path);
              ws::saveRecipe(file, path, true);
          });
}

void Saver::saveTable(const OffersTable& table) {
    const auto csv = table.csv();
    // Without the mark, spreadsheets misread UTF-8.
    write(askWhereToSave(page_, "Save the table", "table", {"CSV table (*.csv)"}),
          [csv](Job&, const Model&, const fs::path& file) {
              writeTextFile(file, std::string(byteOrderMark) + csv(), true);
          });
}

void Saver::saveTensor(const OffersTensor& source) {
    const TensorPtr values = source.shownTensor();
    write(askWhereToSave(page_, "Save the tensor", source.shownName() + ".npy", {"NumPy array (*.npy)"}),
          [values](Job& job, const Model& model, const fs::path& file) {
              dumpWeight(job, model, {{}, {}, {}, values, values}, file, true);
          });
}

bool Saver::isBusy() const {
    return std::ranges::any_of(findChildren<Worker*>(), &Worker::isBusy);
}

void Saver::write(const QString& path, std::function<void(Job&, const Model&, const fs::path&)> work) {
    if (path.isEmpty()) {
        return;
    }
    // Each has a worker of its own, since a newer request must not replace it. The dialog has asked before replacing.
    auto* worker = new Worker(document_.workspace(), Priority::Background);
    worker->setParent(this);
    Q_EMIT started("Saving " + path + "…");
    connect(worker, &Worker::failed, this, [this, worker](const QString& message) {
        spdlog::error("{}", message.toStdString());
        Q_EMIT failed(message);
        worker->deleteLater();
    });
    worker->run(
        [work = std::move(work), model = document_.counted()->model, guard = document_.outputGuard(),
         file = path.toStdString()](Job& job) {
            guard(file);
            work(job, *model, file);
            return file;
        },
        [this, worker, path](const std::string& file) {
            spdlog::info("Saved {}.", file);
            Q_EMIT saved("Saved " + path);
            worker->deleteLater();
        });
}

} // namespace ws
