#pragma once

#include "tensors/tree_model.h"

#include <QFrame>

class QLabel;
class QLineEdit;
class QSortFilterProxyModel;
class QTreeView;

namespace ws {

/// The tensor tree under its search box.
class TensorBrowser : public QFrame {
    Q_OBJECT

public:
    explicit TensorBrowser(Document& document);

    void focusSearch();

Q_SIGNALS:
    void weightChosen(size_t index);

private:
    void showModel(const std::shared_ptr<const OpenedModel>& opened);
    void filter(const QString& text);

    TensorTreeModel* model_;
    QSortFilterProxyModel* filtered_;
    QLineEdit* search_;
    QTreeView* tree_;
    QLabel* noMatch_;
};

} // namespace ws
