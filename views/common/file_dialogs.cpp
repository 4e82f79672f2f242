#include "common/file_dialogs.h"

#include "common/settings.h"
#include "common/widgets.h"
#include "formats/source_format.h"

#include <QCompleter>
#include <QFileDialog>
#include <QLineEdit>
#include <QMimeData>

namespace ws {

QString askForModelFolder(QWidget* parent, const QString& title) {
    return QFileDialog::getExistingDirectory(parent, title);
}

QString askForModelFile(QWidget* parent, const QString& title) {
    QStringList patterns;
    QStringList filters;
    for (const SourceFormat* format : sourceFormats) {
        if (!format->filePatterns.empty()) {
            patterns.append(shown(format->filePatterns));
            filters.append(shown(format->title) + " (" + patterns.back() + ")");
        }
    }
    patterns.append("model_index.json modules.json latest latest_checkpointed_iteration.txt");
    filters.append("Pipelines and training runs (" + patterns.back() + ")");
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

QLineEdit* makeModelPathBox(const char* name, const QString& accessibleName, const QString& placeholder) {
    QLineEdit* box = makeSearchBox(name, accessibleName, placeholder);
    box->setCompleter(new QCompleter(settings::recentModels(), box));
    box->completer()->setFilterMode(Qt::MatchContains);
    return box;
}

QString withHomeExpanded(const QString& typed) {
    return typed.startsWith("~/") ? QDir::homePath() + typed.mid(1) : typed;
}

QStringList droppedPaths(const QMimeData& data) {
    QStringList paths;
    for (const QUrl& url : data.urls()) {
        paths.append(url.toLocalFile());
    }
    if (const QString text = data.text().trimmed(); text.startsWith("hf://") && !text.contains('\n')) {
        paths.append(text);
    }
    paths.removeAll(QString());
    return paths;
}

} // namespace ws
