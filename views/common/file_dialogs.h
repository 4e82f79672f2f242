#pragma once

// The ways that a person names a file. A dialog returns an empty string if it is cancelled.

#include <QStringList>

class QLineEdit;
class QMimeData;
class QWidget;

namespace ws {

QString askForModelFolder(QWidget* parent, const QString& title);
QString askForModelFile(QWidget* parent, const QString& title);
/// `filters` are such as "Pictures (*.png)". A name without a suffix gets its filter's, before replacing is confirmed.
QString askWhereToSave(QWidget* parent, const QString& title, const QString& suggestion, const QStringList& filters);

/// A text box that completes from the recent models.
QLineEdit* makeModelPathBox(const char* name, const QString& accessibleName, const QString& placeholder);
/// With a leading "~/" as a shell takes it.
QString withHomeExpanded(const QString& typed);

/// The local files and folders of a drag.
QStringList droppedPaths(const QMimeData& data);

} // namespace ws
