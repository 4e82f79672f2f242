#pragma once

#include "inference/inputs/examples.h"

#include <QWidget>

class QLabel;
class QLineEdit;

namespace ws {

/// The table or the folder of pictures to evaluate on, which is typed, chosen or dropped. A run reads it.
class ExampleSource : public QWidget {
    Q_OBJECT

public:
    ExampleSource();

    void setKind(ExampleKind kind);
    std::string path() const;

Q_SIGNALS:
    void changed();
    void runWanted();

protected:
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    ExampleKind kind_ = ExampleKind::Texts;
    QLabel* heading_;
    QLineEdit* path_;
    QLabel* hint_;
};

} // namespace ws
