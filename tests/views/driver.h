#pragma once

#include "support/fixtures.h"

#include "window/main_window.h"
#include "window/model_page.h"

#include <QAbstractItemView>

namespace ws::test {

inline constexpr int patience = 120'000;

/// Works the real window as a person would. Its settings live in a temporary folder, never the user's.
class WindowDriver {
public:
    void start();
    void stop();
    /// A new window with the same settings.
    void restart();

    Bench& bench() const { return *bench_; }
    MainWindow& window() const { return *window_; }
    ModelPage& model() const;
    Document& document() const { return model().document(); }
    QString pathOf(const std::string& name) const { return QString::fromStdString(bench_->path(name)); }

    /// Of several with the name, the one in sight, or else one in the current tab.
    template <typename Widget = QWidget>
    Widget* find(const QString& name = {}) const {
        return dynamic_cast<Widget*>(
            findWidget(name, [](QWidget* widget) { return dynamic_cast<Widget*>(widget) != nullptr; }));
    }
    QString text(const char* label) const;
    /// A figure without its separators.
    qint64 number(const char* label) const { return text(label).remove(',').toLongLong(); }
    QString captionOf(const char* figure) const;
    /// The top-level rows of a list, table or tree.
    QStringList column(const char* view, int column = 0) const;

    /// Fails if what is shown would widen or scroll a window of 1280 × 720, less a title bar and a task bar.
    void verifyFitsSmallScreen() const;

    /// Waits until nothing in sight is being computed.
    void settle() const;
    void finishScan() const;
    void open(const fs::path& path) const;
    /// Writes the tensors to a file of this name, and opens it.
    void open(const std::map<std::string, TensorPtr>& tensors, const std::string& name = "m.safetensors") const;
    /// Searches for a tensor by name, and opens it on the Tensor page.
    void choose(const QString& name) const;

    // These wait for what they cause.
    void click(const QString& name) const;
    void clickAt(const QString& name, QPoint place) const;
    void clickCell(const QString& view, int row, int column = 0) const;
    void clickHeader(const QString& view, int column) const;
    void hover(const QString& name, QPoint place) const;
    void drag(const QString& name, QPoint from, QPoint to) const;
    void scroll(const QString& name, int notches) const;
    void type(const QString& name, const QString& text) const;
    void pick(const QString& name, const QString& choice) const;
    /// Goes to the widget with the focus, by way of the shortcuts.
    void press(const QString& keys) const;
    void drop(QWidget& target, const QString& path) const;
    /// Runs the menu entry that starts with this text.
    void trigger(const QString& text) const;

    /// Answers the dialog that the next action opens.
    void willChooseFile(const QString& path) const;
    void willAnswer(const QString& button, const QString& thenFile = {}) const;

private:
    QWidget* findWidget(const QString& name, bool (*isWanted)(QWidget*)) const;
    QWidget* findInSight(const QString& name) const;

    std::unique_ptr<Bench> bench_;
    std::unique_ptr<QTemporaryDir> settings_;
    std::unique_ptr<MainWindow> window_;
};

/// Keeps every worker busy while it lives, so that no job with several chunks can end.
class HeldWorkers {
public:
    explicit HeldWorkers(Job& job);

private:
    std::atomic<int> held_ = 0;
    std::jthread holder_;
};

/// Gives each test a new window, whose item models run under Qt's tester.
class WindowTest : public QObject, protected WindowDriver {
    Q_OBJECT

private Q_SLOTS:
    void init();
    void cleanup() { stop(); }
};

} // namespace ws::test
