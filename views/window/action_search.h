#pragma once

#include <QDialog>
#include <QPointer>

class QLineEdit;
class QListWidget;

namespace ws {

/// Finds one of the menus' actions by some words of its name, and runs it.
class ActionSearch : public QDialog {
    Q_OBJECT

public:
    ActionSearch(const QWidget& menuBar, QWidget* parent);

protected:
    void keyPressEvent(QKeyEvent* event) override;

private:
    void collect(const QWidget& menu, const QString& path);
    void filter();
    void runCurrent();

    /// One for each row. The actions of recent models are deleted whenever a model opens.
    std::vector<QPointer<QAction>> actions_;
    QLineEdit* search_;
    QListWidget* list_;
};

} // namespace ws
