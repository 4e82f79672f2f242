#pragma once

#include "tensors/tree_model.h"

#include <QFrame>

class QCheckBox;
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

protected:
    bool eventFilter(QObject* tree, QEvent* event) override;

private:
    void showListing();

    void filter(const QString& text);

    Document& document_;
    std::string chosenName_; ///< Chosen again when the same model is listed another way
    TensorTreeModel* model_;
    QSortFilterProxyModel* filtered_;
    QLineEdit* search_;
    QTreeView* tree_;
    QLabel* noMatch_;
    QCheckBox* asStored_;
};

} // namespace ws
