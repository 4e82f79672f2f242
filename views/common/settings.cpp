#include "common/settings.h"

#include <QDir>
#include <QSettings>

namespace ws::settings {
namespace {

QSettings file() {
    return {QSettings::IniFormat, QSettings::UserScope, "weightscope", "window"};
}

} // namespace

QStringList recentModels() {
    return file().value("recent").toStringList();
}

void noteOpened(const QString& path) {
    constexpr qsizetype mostKept = 10;
    QStringList paths = recentModels();
    paths.removeAll(path);
    paths.prepend(path);
    file().setValue("recent", paths.mid(0, mostKept));
}

void forgetRecentModels() {
    file().remove("recent");
}

QString exportFolder() {
    const QString folder = file().value("exportFolder").toString();
    return !folder.isEmpty() && QDir(folder).exists() ? folder : QDir::homePath();
}

void setExportFolder(const QString& folder) {
    file().setValue("exportFolder", folder);
}

bool prefersDark() {
    return file().value("palette").toString() != "light";
}

void setPrefersDark(bool dark) {
    file().setValue("palette", dark ? "dark" : "light");
}

QVariant layout(const char* key, const QVariant& fallback) {
    return file().value(QString("layout/") + key, fallback);
}

void setLayout(const char* key, const QVariant& value) {
    file().setValue(QString("layout/") + key, value);
}

void resetLayout() {
    file().remove("layout");
}

} // namespace ws::settings
