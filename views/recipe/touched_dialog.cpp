#include "recipe/touched_dialog.h"

#include "common/table.h"
#include "common/widgets.h"

namespace ws {
namespace {

struct TouchedWeights {
    ModelPtr source;
    std::shared_ptr<const ExportPlan> plan;

    const Weight& after(size_t index) const { return plan->edited.model.weights[index]; }
    const Weight* before(size_t index) const {
        return index < source->weights.size() ? &source->weights[index] : nullptr;
    }

    std::string name(size_t index) const { return before(index) != nullptr ? before(index)->name : after(index).name; }

    std::string becomes(size_t index) const {
        const Weight* old = before(index);
        const Weight& now = after(index);
        if (old == nullptr || now.isDropped) {
            return old == nullptr ? "added, " + formatShape(now.values->shape()) : "dropped";
        }
        std::vector<std::string> facts{now.name != old->name ? now.name : "",
                                       now.values->shape() != old->values->shape()
                                           ? formatShape(old->values->shape()) + " → " +
                                                 formatShape(now.values->shape())
                                           : "",
                                       now.typeName() != old->typeName() ? now.typeName() : ""};
        std::erase(facts, "");
        return facts.empty() ? "new values" : join(facts, ", ");
    }

    int64_t addedBytes(size_t index) const {
        return (after(index).isDropped ? 0 : after(index).writtenBytes()) -
               (before(index) != nullptr ? before(index)->storedBytes() : 0);
    }
};

} // namespace

TouchedDialog::TouchedDialog(const Document& document, size_t step, QWidget* parent) : QDialog(parent) {
    setWindowTitle("Tensors of a step");
    setAttribute(Qt::WA_DeleteOnClose);
    resize(900, 520);
    const TouchedWeights touchedWeights{document.opened()->model, document.plan()};
    const auto bytesText = [touchedWeights](size_t index) {
        const int64_t bytes = touchedWeights.addedBytes(index);
        return bytes == 0 ? "" : (bytes > 0 ? "+" : "−") + formatBytes(std::abs(bytes));
    };
    auto* table = new Table("touchedTensors", "Tensors that the step touches");
    table->setTextElideMode(Qt::ElideMiddle);
    table->setItems({{"Tensor", 0, [touchedWeights](size_t index) { return touchedWeights.name(index); }},
                     {"After the recipe", 0, [touchedWeights](size_t index) { return touchedWeights.becomes(index); }},
                     {"Size", 100, bytesText,
                      [touchedWeights](size_t index) {
                          return std::optional(static_cast<double>(touchedWeights.addedBytes(index)));
                      }}},
                    touchedWeights.plan->edited.touched[step]);
    auto* title = new ElidedLabel("title");
    title->setText(shown(document.recipe().steps[step].summary()));
    QPushButton* close = makeButton("Close", "closeTouched");
    connect(close, &QPushButton::clicked, this, &QDialog::accept);
    setLayout(makeColumn({title, table, makeRow({nullptr, close})}, 12, {22, 20, 22, 18}));
}

} // namespace ws
