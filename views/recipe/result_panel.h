#pragma once

#include "document/document.h"

#include <QFrame>

class QPushButton;

namespace ws {

class Banner;
class Figure;

/// The size and error that an export would have.
class ResultPanel : public QFrame {
    Q_OBJECT

public:
    explicit ResultPanel(Document& document);

Q_SIGNALS:
    void exportWanted();

private:
    void refresh();

    const Document& document_;
    Banner* problem_;
    Figure* size_;
    Figure* edited_;
    Figure* zeros_;
    Figure* error_;
    Banner* removal_;
    QPushButton* export_;
};

/// The warnings and notes that come with the recipe.
class Remarks : public QWidget {
public:
    explicit Remarks(const Document& document);
};

} // namespace ws
