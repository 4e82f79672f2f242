#include "recipe/amount_row.h"

#include "base/error.h"
#include "common/widgets.h"

#include <QLineEdit>
#include <QSlider>

namespace ws {
namespace {

quint64 newGesture() {
    static quint64 last = 0;
    return ++last;
}

} // namespace

AmountRow::AmountRow(const QString& name, const QString& accessibleName)
    : slider_(new QSlider(Qt::Horizontal)), box_(new QLineEdit), gesture_(newGesture()) {
    slider_->setObjectName(name + "Slider");
    slider_->setAccessibleName(accessibleName);
    slider_->setRange(0, 100);
    box_->setObjectName(name + "Amount");
    box_->setAccessibleName(accessibleName);
    box_->setToolTip("A fraction such as 30% or 0.3, or a count such as 1000");
    box_->setAlignment(Qt::AlignRight);
    box_->setFixedWidth(78);
    setLayout(makeRow({slider_, box_}));

    connect(slider_, &QSlider::sliderPressed, this, [this] { gesture_ = newGesture(); });
    connect(slider_, &QSlider::sliderReleased, this, [this] { gesture_ = newGesture(); });
    connect(slider_, &QSlider::valueChanged, this,
            [this](int percent) { Q_EMIT changed({percent / 100.0}, gesture_); });
    connect(box_, &QLineEdit::editingFinished, this, [this] {
        try {
            if (box_->isModified()) {
                Q_EMIT changed(Amount::parse(box_->text().trimmed().toStdString()), 0);
            }
        } catch (const Error&) {
            setAmount(amount_); // Text that is not an amount leaves the step unchanged.
        }
    });
}

void AmountRow::setAmount(const Amount& amount) {
    amount_ = amount;
    const double* fraction = std::get_if<double>(&amount.value);
    const QSignalBlocker quiet(slider_);
    slider_->setValue(fraction != nullptr ? qRound(std::clamp(*fraction, 0.0, 1.0) * 100) : 0);
    box_->setText(shown(amount.text()).remove(','));
}

} // namespace ws
