// Works the window at random, in rounds that each end with all models closed. A crash, a hang, a widget that is left
// over or a heap that grows from round to round fails it. A seed fixes the choices, but not what they meet in a window
// whose jobs are running.

#include "models.h"
#include "monkey.h"

#include "base/job.h"
#include "base/system.h"
#include "common/theme.h"
#include "support/engine.h"

#include <QtWidgets>

#include <malloc.h>
#include <sys/resource.h>

#include <thread>

#ifdef __SANITIZE_ADDRESS__
extern "C" size_t __sanitizer_get_current_allocated_bytes();
#endif

using namespace ws;
using namespace ws::test;

namespace {

constexpr int actionsInRound = 250;
constexpr size_t fewestRounds = 8;
constexpr size_t roundsToReachAll = 60;
constexpr qsizetype allowedWidgets = 3; // Qt keeps a tooltip or a rubber band once it has made one.
constexpr double allowedWarmingMb = 24;
constexpr std::chrono::seconds patience(90);

double heapMb() {
#ifdef __SANITIZE_ADDRESS__
    return static_cast<double>(__sanitizer_get_current_allocated_bytes()) / 1e6;
#else
    return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd) / 1e6;
#endif
}

/// Aborts from a thread of its own if `beats` stands still.
std::jthread watchForHang(const std::atomic<int64_t>& beats) {
    return std::jthread([&beats](const std::stop_token& stop) {
        QDeadlineTimer deadline(patience);
        for (int64_t seen = beats; !stop.stop_requested(); QThread::msleep(100)) {
            if (const int64_t now = beats; std::exchange(seen, now) != now) {
                deadline = QDeadlineTimer(patience);
            } else if (deadline.hasExpired()) {
                qFatal("The window hangs, or its models do not close.");
            }
        }
    });
}

/// Each step is a timer's event, so that the next comes within whatever dialog this one opens.
class Round : public QEventLoop {
public:
    Round(Monkey& monkey, std::atomic<int64_t>& beats) : monkey_(monkey), beats_(beats) { stepSoon(); }

private:
    void stepSoon() {
        // Mostly sooner than the work ends, and now and then late enough to see its result.
        QTimer::singleShot(monkey_.below(monkey_.below(20) == 0 ? 300 : 10), this, &Round::step);
    }

    void step() {
        stepSoon();
        const bool hasDialog =
            QApplication::activeModalWidget() != nullptr || QApplication::activePopupWidget() != nullptr;
        if (depth_ > 0 && !hasDialog) {
            // The window is holding input back, or selected text is being dragged and waits for a real mouse.
            QDrag::cancel();
            return;
        }
        ++depth_;
        if (actionsLeft_-- > 0) {
            ++beats_;
            monkey_.act();
        } else if (!monkey_.tidyUp()) {
            quit();
        }
        --depth_;
    }

    Monkey& monkey_;
    std::atomic<int64_t>& beats_;
    int actionsLeft_ = actionsInRound;
    int depth_ = 0;
};

/// A leak adds to most rounds, while a buffer or a font that is first used adds to one.
double medianGrowth(const std::vector<double>& heaps) {
    std::vector<double> steps(heaps.size() - 1);
    std::transform(heaps.begin() + 1, heaps.end(), heaps.begin(), steps.begin(), std::minus());
    std::ranges::sort(steps);
    return steps[(steps.size() - 1) / 2];
}

/// Leaves the window as each round does, with the caches that have limits of their own emptied.
void settle(MainWindow& window) {
    window.forgetRecentModels();
    window.findChild<QPlainTextEdit*>("log")->clear();
    if (const auto* manual = window.findChild<QWidget*>("manual")) {
        delete manual->window();
    }
    QPixmapCache::clear();
    QEventLoop deleting;
    QTimer::singleShot(100, &deleting, &QEventLoop::quit);
    deleting.exec();
}

QStringList namesOfAllWidgets() {
    QStringList names;
    for (const QWidget* widget : QApplication::allWidgets()) {
        names.append(QString("%1 %2").arg(widget->metaObject()->className(), widget->objectName()));
    }
    names.sort();
    return names;
}

/// What the monkey has not yet done or seen, of the things that it is for.
QStringList missedBy(const Monkey& monkey) {
    QStringList wanted{"open", "edit", "undo", "close", "saw an export"};
    if (test::hasEngine()) {
        wanted += {"cancel", "saw an evaluation"};
    }
    wanted.removeIf([&](const QString& kind) {
        const auto found = monkey.counts().find(kind.toStdString());
        return found != monkey.counts().end() && found->second > 0;
    });
    return wanted;
}

void abandonRecipes(Workspace& workspace, const QStringList& models) {
    Job job(workspace);
    for (const QString& model : models.first(4)) {
        RecipeBackup(RecipeBackup::usualShelf()).keep({{{CastStep{}}}}, *openModel(job, model.toStdString()));
    }
}

bool play(const QString& home, unsigned seed, int seconds, double allowedGrowthMb) {
    Workspace workspace(2, 1 << 20);
    const QStringList models = writeMonkeysModels();
    abandonRecipes(workspace, models);
    MainWindow window(workspace);
    window.show();
    window.activateWindow();
    window.showTab(MainWindow::hardwareTab); // Its cards are made when it is first shown, and stay.
    Monkey monkey(window, home, models, seed);
    std::atomic<int64_t> beats = 0;
    const std::jthread watch = watchForHang(beats);
    std::vector<double> heaps;
    std::vector<QStringList> widgets;
    const QDeadlineTimer end(std::chrono::seconds{seconds});
    while (!end.hasExpired() || heaps.size() < (missedBy(monkey).isEmpty() ? fewestRounds : roundsToReachAll)) {
        Round(monkey, beats).exec();
        // It may have exported over its models.
        for (const fs::path& entry : fs::directory_iterator(home.toStdString())) {
            fs::remove_all(entry);
        }
        writeMonkeysModels();
        settle(window);
        heaps.push_back(heapMb() - static_cast<double>(workspace.cache.usedBytes()) / 1e6);
        widgets.push_back(namesOfAllWidgets());
        qInfo("Round %zu: %.2f MB, %lld widgets", heaps.size(), heaps.back(), widgets.back().size());
    }
    for (const auto& [kind, count] : monkey.counts()) {
        qInfo("%-18s %d", kind.c_str(), count);
    }
    // The first quarter loads LibTorch and the like.
    heaps.erase(heaps.begin(), heaps.begin() + std::ssize(heaps) / 4);
    const double growth = medianGrowth(heaps);
    const double warming = heaps.back() - heaps.front();
    const qsizetype moreWidgets = widgets.back().size() - widgets.front().size();
    QStringList leftOver;
    std::ranges::set_difference(widgets.back(), widgets.front(), std::back_inserter(leftOver));
    qInfo("Left over: %s", qPrintable(leftOver.join(", ")));
    qInfo("After the first quarter: %+.3f MB in the median round (at most %g), %+.1f MB in all (at most %g), %+lld "
          "widgets (at most %lld)",
          growth, allowedGrowthMb, warming, allowedWarmingMb, moreWidgets, allowedWidgets);
    const QStringList missed = missedBy(monkey);
    if (!missed.isEmpty()) {
        qInfo("It never got to: %s", qPrintable(missed.join(", ")));
    }
    return growth <= allowedGrowthMb && warming <= allowedWarmingMb && moreWidgets <= allowedWidgets &&
           missed.isEmpty();
}

} // namespace

int main(int count, char** words) {
    const QTemporaryDir scratch;
    const QString home = scratch.filePath("home");
    QDir().mkpath(home);
    qputenv("HOME", home.toUtf8());
    for (const char* name : {"XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "HF_HUB_CACHE"}) {
        qputenv(name, scratch.filePath(name).toUtf8());
    }
    prepareProcess();
    // It pads to any size that it can type.
    const rlimit largestFile{64 << 20, 64 << 20};
    setrlimit(RLIMIT_FSIZE, &largestFile);

    const QApplication application(count, words);
    QCommandLineParser parser;
    parser.addHelpOption();
    parser.addOptions({{"seed", "Chooses the actions.", "N", "1"},
                       {"seconds", "How long to go on.", "N", "600"},
                       {"growth", "The megabytes that the heap may gain in the median round.", "MB", "0.1"},
                       {"verbose", "Print each action."}});
    parser.process(application);
    QLoggingCategory::setFilterRules(parser.isSet("verbose") ? "default.debug=true" : "default.debug=false");
    QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
    QApplication::setQuitOnLastWindowClosed(false);
    QDir::setCurrent(home);
    theme::apply();
    return play(home, parser.value("seed").toUInt(), parser.value("seconds").toInt(), parser.value("growth").toDouble())
               ? 0
               : 1;
}
