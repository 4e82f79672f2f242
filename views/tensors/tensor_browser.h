#pragma once

#include "common/offers.h"
#include "tensors/tree_model.h"

#include <QFrame>

#include <set>

class QCheckBox;
class QLabel;
class QLineEdit;
class QTreeView;

namespace ws {

/// The tensor tree under its filter: narrow beside another page, or wide with the statistics. Sorting by any column
/// but the name makes it a flat list.
class TensorBrowser : public QFrame, public OffersText, public OffersTable, public OffersTensor {
    Q_OBJECT

public:
    explicit TensorBrowser(Document& document);

    void setWide(bool isWide);
    /// Clears the filter if it hides the weight.
    void choose(size_t weight);
    void focusSearch();
    void focusTree();
    bool isSettled() const { return !arranger_.isBusy(); }

    void copy() override;
    std::function<std::string()> csv() const override;
    TensorPtr shownTensor() const override;
    QString shownName() const override;

Q_SIGNALS:
    void weightChosen(size_t index);
    /// By Enter, or a click: a double one while wide.
    void weightOpened(size_t index);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void setUpTree();
    void showListing();
    void rearrange();
    void showArrangement(std::shared_ptr<const Arrangement> arrangement, bool isFiltered, bool keepsPlace);
    void expandMatches();
    void reveal(size_t node);
    void showColumns();
    void preferVisibleRows();

    Document& document_;
    std::optional<size_t> chosen_;
    std::string chosenName_;    ///< Chosen again when the same model is listed another way
    std::set<size_t> expanded_; ///< The nodes that are open while nothing is filtered
    bool isWide_ = false;
    bool isRestoring_ = false;
    QTimer resort_;
    Worker arranger_;
    TensorTreeModel* model_;
    QLineEdit* search_;
    QTreeView* tree_;
    QLabel* matches_;
    QCheckBox* asStored_;
};

} // namespace ws
