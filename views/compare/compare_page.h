#pragma once

#include "analysis/compare/run.h"
#include "document/document.h"

#include <QWidget>

class QLabel;
class QLineEdit;
class QPushButton;
class QStackedLayout;

namespace ws {

class Banner;
class ChangesPane;
class RunPane;

/// Compares the open model with another, or follows the run that it belongs to.
class ComparePage : public QWidget {
    Q_OBJECT

public:
    explicit ComparePage(Document& document);

    void compareWith(const QString& path);
    void focusPath();
    bool isSettled() const;

protected:
    void showEvent(QShowEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    QWidget* makeBar();
    QWidget* makeEmptyState();
    void startOver();
    /// An empty path stands for the open model.
    void compare(const QString& before, const QString& after);
    void followRun();
    void begin();

    Document& document_;
    Worker worker_;
    Worker finder_;
    ListingPtr shownFor_;
    std::array<QString, 2> paths_;
    std::vector<RunStep> steps_;
    QLineEdit* path_;
    QLabel* direction_;
    QPushButton* swap_;
    QPushButton* run_;
    QPushButton* base_;
    QPushButton* stop_;
    Banner* error_;
    QStackedLayout* panes_;
    ChangesPane* changes_ = nullptr; ///< Both are made on first use
    RunPane* history_ = nullptr;
};

} // namespace ws
