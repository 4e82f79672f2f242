#pragma once

#include "common/worker.h"
#include "edit/evaluation_inputs.h"

#include <QWidget>

class QLabel;
class QPushButton;

namespace ws {

class Banner;

/// The text to evaluate on: the built-in one, or one that is typed, pasted, dropped or opened.
class TextSource : public QWidget {
    Q_OBJECT

public:
    explicit TextSource(Workspace& workspace);

    void open(const QString& path);
    const TextPtr& text() const { return text_; }
    bool isReading() const { return reader_.isBusy(); }

Q_SIGNALS:
    void changed();
    void fileOpened(const std::filesystem::path& path);

private:
    class Editor;

    void useBuiltIn();
    /// A long text is only previewed, since laying it out would freeze the window.
    void hold(TextPtr text, const QString& origin);
    void adopt(TextPtr text, const QString& origin);

    TextPtr text_;
    Editor* editor_;
    QLabel* origin_;
    Banner* error_;
    Worker reader_;
};

} // namespace ws
