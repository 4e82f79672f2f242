#pragma once

#include "document/document.h"

#include <QWidget>

class QLabel;

namespace ws {

class ImportanceSaver;
class Picker;
class SizePane;
class Table;
class TensorView;
class TradeoffPane;

/// Choosing a type, and what it does to each tensor.
class QuantizePage : public QWidget {
    Q_OBJECT

public:
    explicit QuantizePage(Document& document);

    bool isSettled() const;

Q_SIGNALS:
    void recipeWanted();

protected:
    void showEvent(QShowEvent* event) override;

private:
    QWidget* makeChooser();
    QWidget* makeTensorList();
    void list();
    void showWeight(bool isAnother);
    void offerOwnTypes(size_t item);
    void setOwnType();

    Document& document_;
    std::shared_ptr<const ExportPlan> plan_; ///< Null unless it quantizes
    std::vector<size_t> items_;
    TradeoffPane* tradeoff_;
    SizePane* size_;
    ImportanceSaver* importance_;
    QLabel* summary_;
    Table* table_;
    Picker* ownType_;
    TensorView* view_;
    QLabel* hint_;
};

} // namespace ws
