#pragma once

// What the window remembers between runs, in weightscope/window.ini of the user's configuration folder.

#include <QStringList>
#include <QVariant>

namespace ws::settings {

/// Newest first.
QStringList recentModels();
void noteOpened(const QString& path);
void forgetRecentModels();

/// Of the last export, or the home folder if that is gone.
QString exportFolder();
void setExportFolder(const QString& folder);

bool prefersDark();
void setPrefersDark(bool dark);

QVariant layout(const char* key, const QVariant& fallback = {});
void setLayout(const char* key, const QVariant& value);
void resetLayout();

} // namespace ws::settings
