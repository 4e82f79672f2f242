#pragma once

#include <QMenuBar>
#include <QPointer>
#include <QUndoGroup>

namespace ws {

class MainWindow;
class ModelPage;

/// Every action of the window, with its shortcut.
class Menus : public QMenuBar {
    Q_OBJECT

public:
    explicit Menus(MainWindow& window);

    /// Enables what suits the current tab, and lists the recent models.
    void refresh();

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void addFileMenu();
    void addEditMenu();
    void addViewMenu();
    void addHelpMenu();
    void addForModel(QMenu& menu, const QString& text, const QKeySequence& keys, std::function<void(ModelPage&)> act);
    /// The action takes what has the focus, or else the first such thing in sight.
    template <typename Offer, typename Act>
    void addForOffer(QMenu& menu, const QString& text, const QKeySequence& keys, const char* lack, Act act);

    MainWindow& window_;
    QUndoGroup history_;
    QPointer<QWidget> manual_; ///< While it is open
    QMenu* recent_ = nullptr;
    QList<QAction*> needModel_;
};

} // namespace ws
