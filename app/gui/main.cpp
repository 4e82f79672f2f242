#include "base/job.h"
#include "base/system.h"
#include "common/theme.h"
#include "hardware/cpu.h"
#include "window/main_window.h"

#include <QApplication>

#include <cstdio>

namespace {

[[noreturn]] void exitWithoutWindow(const char* cause) {
    std::fprintf(
        stderr,
        "error: The window cannot open, because %s; the command line needs no display: see `weightscope --help`.\n",
        cause);
    std::_Exit(1);
}

/// Qt aborts when no platform plugin starts. A sentence serves better than a core dump.
void handleStartupMessage(QtMsgType type, const QMessageLogContext& /*context*/, const QString& message) {
    if (type == QtFatalMsg) {
        exitWithoutWindow("the display cannot be reached or Qt's plugins (qt6-qpa-plugins) are missing");
    }
    std::fprintf(stderr, "%s\n", qPrintable(message));
}

} // namespace

int main(int count, char** words) {
    if (qEnvironmentVariableIsEmpty("DISPLAY") && qEnvironmentVariableIsEmpty("WAYLAND_DISPLAY") &&
        qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) {
        exitWithoutWindow("there is no display");
    }
    ws::prepareProcess();
    qInstallMessageHandler(handleStartupMessage);
    QApplication application(count, words);
    qInstallMessageHandler(nullptr);
    QApplication::setApplicationName("Weightscope");
    QApplication::setApplicationVersion(WEIGHTSCOPE_VERSION);
    QApplication::setDesktopFileName("org.weightscope.Weightscope");
    ws::theme::apply();

    ws::Workspace workspace(ws::usableCores());
    ws::MainWindow window(workspace);
    for (const QString& path : QApplication::arguments().mid(1)) {
        window.open(path);
    }
    window.show();
    return QApplication::exec();
}
