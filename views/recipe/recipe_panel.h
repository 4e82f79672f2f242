#pragma once

#include "document/document.h"
#include "edit/pad/pad_choices.h"

#include <QFrame>

class QCheckBox;
class QLabel;
class QPushButton;
class QVBoxLayout;

namespace ws {

class CurvePane;
class StepForm;

/// The recipe's steps as cards, above the result that they give.
class RecipePanel : public QFrame {
    Q_OBJECT

public:
    explicit RecipePanel(Document& document);

    /// For each kind of step.
    static QStringList stepLabels();
    /// A second quantization is not added.
    void addStep(size_t kind);
    bool isSettled() const;

Q_SIGNALS:
    void exportWanted();

private:
    struct Card {
        size_t kind;
        QFrame* frame;
        QCheckBox* enabled;
        QLabel* title;
        StepForm* form;
        QPushButton* up;
        QPushButton* down;
        QPushButton* touched;
        QPushButton* useSelection;
    };

    void addEdit(const Edit& edit);
    QLayout* makeHeader();
    QLayout* makeAddButtons();
    Card makeCard(size_t position, size_t kind);
    void changeStep(size_t position, const std::function<void(Step&)>& modify, const QString& description,
                    quint64 gesture);
    void moveStep(size_t from, size_t to);
    void showRecipe();
    void showTouched();

    Document& document_;
    PadChoices padChoices_;
    QVBoxLayout* cardColumn_;
    QLabel* emptyHint_;
    QCheckBox* keepMasks_;
    CurvePane* curve_;
    QPushButton* addQuantize_ = nullptr;
    std::vector<Card> cards_;
};

} // namespace ws
