#pragma once

#include "document/document.h"

#include <QWidget>

namespace ws {

class TensorBrowser;

/// The open model: its counts above the tensor tree, the chosen tensor and the recipe.
class ModelPage : public QWidget {
    Q_OBJECT

public:
    explicit ModelPage(Document& document);

    void focusSearch();

Q_SIGNALS:
    void exportWanted();

private:
    TensorBrowser* browser_;
};

} // namespace ws
