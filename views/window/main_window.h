#pragma once

#include "document/document.h"

#include <QMainWindow>

class QPushButton;
class QStackedWidget;

namespace ws {

class Banner;
class ModelPage;

/// Holds the pages and the menus, and connects them to one document.
class MainWindow : public QMainWindow {
    Q_OBJECT

public:
    explicit MainWindow(Workspace& workspace);
    ~MainWindow() override;

    Document& document() { return document_; }
    void open(const QString& path);

protected:
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    QWidget* makeNavigation();
    void addMenus();
    void chooseFolder();
    void chooseFile();
    void chooseRecipe();
    void saveRecipe();
    void showExport();

    Document document_;
    QStackedWidget* pages_;
    ModelPage* modelPage_;
    Banner* error_;
    std::array<QPushButton*, 3> tabs_;
    QPushButton* logToggle_;
};

} // namespace ws
