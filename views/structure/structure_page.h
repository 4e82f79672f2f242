#pragma once

#include "document/document.h"
#include "study/diagram/diagram.h"

#include <QWidget>

class QCheckBox;
class QPushButton;

namespace ws {

class Banner;
class DiagramView;
class ElidedLabel;
class Picker;

/// The model as a diagram. It reads values, or runs the model, only for a colouring that needs them.
class StructurePage : public QWidget {
    Q_OBJECT

public:
    explicit StructurePage(Document& document);

    /// Null until it is drawn.
    const DiagramPtr& diagram() const;
    bool isSettled() const { return !drawer_.isBusy() && !measurer_.isBusy() && !limiter_.isBusy(); }

Q_SIGNALS:
    /// A position in the counted model.
    void weightChosen(size_t weight);
    void recipeWanted();
    void saveWanted(const ws::DiagramPtr& diagram);

protected:
    void showEvent(QShowEvent* event) override;
    void focusInEvent(QFocusEvent* event) override;

private:
    QLayout* makeHeader();
    QWidget* makeMeasuringRow();
    ColourBy colouring() const;
    void draw();
    void measure();
    void showMeasuring();
    void showMenu(const DiagramSpot& spot, QPoint place);
    void limitStep(const Recipe& recipe, size_t step, const ModelPtr& model, const WeightList& weights, bool skips);

    Document& document_;
    DiagramView* view_;
    ElidedLabel* title_;
    Picker* colour_;
    QCheckBox* everyLayer_;
    Banner* error_;
    QWidget* measuring_ = nullptr;
    ElidedLabel* state_ = nullptr;
    QPushButton* stop_ = nullptr;
    QPushButton* chooseText_ = nullptr;
    StructurePtr structure_;
    bool isFolded_ = true; ///< `structure_`
    ShadingSources measured_;
    fs::path text_; ///< What the experts' use is counted on. Empty for the built-in text.
    Worker drawer_;
    Worker measurer_;
    Worker limiter_;
};

} // namespace ws
