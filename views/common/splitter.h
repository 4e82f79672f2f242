#pragma once

#include <QSplitter>

namespace ws {

/// A splitter that remembers where it was dragged to, under its name.
class Splitter : public QSplitter {
    Q_OBJECT

public:
    struct Part {
        QWidget* widget;
        int size;
        bool stretches = true;
    };

    Splitter(Qt::Orientation orientation, const char* name, std::initializer_list<Part> parts);

    /// Goes to the saved sizes, or else to those it was made with.
    void restore();

private:
    const char* name_;
    QList<int> defaults_;
};

} // namespace ws
