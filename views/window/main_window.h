#pragma once

#include "edit/recipe_backup.h"

#include <QMainWindow>

class QPushButton;
class QStackedWidget;
class QTabBar;

namespace ws {

class Banner;
class Menus;
class ModelPage;
class RecoveryBar;
class StartPage;

/// A tab for the start page, one for the hardware, and one for each open model.
class MainWindow : public QMainWindow {
    Q_OBJECT

public:
    static constexpr int startTab = 0;
    static constexpr int hardwareTab = 1;

    explicit MainWindow(Workspace& workspace);
    ~MainWindow() override;

    /// Opens the model in a new tab, unless it has one. If opening fails, the tab is closed and the error shown.
    void open(const QString& path);
    void chooseFolder();
    void chooseFile();
    /// Null unless the current tab is of a model that has opened.
    ModelPage* currentModel() const;
    /// Waits for the file. False if the person cancels or the writing fails.
    bool saveRecipe(ModelPage& model);

    void showTab(int tab);
    void stepTab(int step);
    void closeCurrentTab();
    void toggleLog();
    void resetLayout();
    void forgetRecentModels();

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    QWidget* makeTopBar();
    ModelPage* modelAt(int tab) const;
    /// These ask for confirmation if a recipe is not saved.
    bool mayClose(ModelPage& model);
    bool mayLoseRecipe(ModelPage& model, const QString& occasion);
    void closeModel(ModelPage* model);
    void restore(const RecipeBackup::Abandoned& offer);
    void refresh();

    Workspace& workspace_;
    Menus* menus_;
    QTabBar* tabs_;
    QStackedWidget* pages_;
    StartPage* start_;
    RecoveryBar* recovery_;
    Banner* error_;
    QPushButton* logToggle_;
};

} // namespace ws
