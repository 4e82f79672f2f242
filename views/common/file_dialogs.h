#pragma once

// Each returns an empty string if the person cancels.

#include <QStringList>

class QMimeData;
class QWidget;

namespace ws {

QString askForModelFolder(QWidget* parent, const QString& title);
QString askForModelFile(QWidget* parent, const QString& title);
/// `filters` are such as "Pictures (*.png)". A name without a suffix gets its filter's, before replacing is confirmed.
QString askWhereToSave(QWidget* parent, const QString& title, const QString& suggestion, const QStringList& filters);

/// The local files and folders of a drag.
QStringList droppedPaths(const QMimeData& data);

} // namespace ws
