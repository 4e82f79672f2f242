#pragma once

#include "common/worker.h"

#include <QWidget>

namespace ws {

/// The ways to open a model: a dialog, the sample, or one already downloaded from Hugging Face.
class StartPage : public QWidget {
    Q_OBJECT

public:
    explicit StartPage(Workspace& workspace);

Q_SIGNALS:
    void folderWanted();
    void fileWanted();
    void modelChosen(const QString& path);

private:
    QWidget* makeDownloadsCard();

    Worker lister_;
};

} // namespace ws
