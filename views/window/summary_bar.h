#pragma once

#include "document/document.h"

#include <QFrame>

class QLabel;
class QPushButton;

namespace ws {

class Banner;
class ElidedLabel;
class Figure;

/// The open model's name and counts, with any warnings that affect them.
class SummaryBar : public QFrame {
    Q_OBJECT

public:
    explicit SummaryBar(Document& document);

private:
    QWidget* makeAdapterRow();
    QWidget* makeReloadRow();
    void showModel();
    void showAdapter();
    void showTraining();

    Document& document_;
    ElidedLabel* title_;
    ElidedLabel* subtitle_;
    Figure* total_;
    Figure* active_;
    Figure* trainable_;
    Figure* tensors_;
    Figure* size_;
    Figure* bits_;
    QPushButton* resetTraining_;
    Banner* damage_;
    Banner* warnings_;
    QLabel* adapterText_;
    QPushButton* attachNamed_;
    QPushButton* detach_;
    QWidget* adapterRow_;
};

} // namespace ws
