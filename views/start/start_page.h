#pragma once

#include "common/worker.h"

#include <QWidget>

class QListWidget;

namespace ws {

/// The ways to open a model: a dialog, an address, the sample, a recent one, or one already downloaded.
class StartPage : public QWidget {
    Q_OBJECT

public:
    explicit StartPage(Workspace& workspace);

    void showRecentModels();

Q_SIGNALS:
    void folderWanted();
    void fileWanted();
    void modelChosen(const QString& path);

private:
    /// The list's parent is a new card that holds only the list.
    QListWidget* makeList(const char* name, const QString& title);

    Worker lister_;
    QListWidget* recent_;
    QListWidget* downloaded_;
};

} // namespace ws
