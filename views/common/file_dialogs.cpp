#include "common/file_dialogs.h"

#include "common/widgets.h"
#include "formats/format.h"

#include <QFileDialog>
#include <QMimeData>

namespace ws {

QString askForModelFolder(QWidget* parent, const QString& title) {
    return QFileDialog::getExistingDirectory(parent, title);
}

QString askForModelFile(QWidget* parent, const QString& title) {
    QStringList patterns;
    QStringList filters;
    for (const Format& format : readableFormats()) {
        if (!format.title.empty()) {
            patterns.append(shown(format.filePatterns));
            filters.append(shown(format.title) + " (" + patterns.back() + ")");
        }
    }
    return QFileDialog::getOpenFileName(
        parent, title, {}, "Checkpoints (" + patterns.join(' ') + ");;" + filters.join(";;") + ";;All files (*)");
}

QString askWhereToSave(QWidget* parent, const QString& title, const QString& suggestion, const QStringList& filters) {
    QFileDialog dialog(parent, title);
    const auto useSuffixOf = [&](const QString& filter) {
        dialog.setDefaultSuffix(filter.section("*.", 1).chopped(1));
    };
    dialog.setAcceptMode(QFileDialog::AcceptSave);
    dialog.setNameFilters(filters);
    useSuffixOf(filters.front());
    // A suggestion may come from a file, and must not choose the folder.
    dialog.selectFile(QString(suggestion).replace('/', '-'));
    QObject::connect(&dialog, &QFileDialog::filterSelected, useSuffixOf);
    return dialog.exec() == QDialog::Accepted ? dialog.selectedFiles().value(0) : QString();
}

QStringList droppedPaths(const QMimeData& data) {
    QStringList paths;
    for (const QUrl& url : data.urls()) {
        paths.append(url.toLocalFile());
    }
    paths.removeAll(QString());
    return paths;
}

} // namespace ws
