#include "evaluate/headline.h"

#include "common/widgets.h"

namespace ws {

Headline::Headline(const char* name, const QString& title, const QString& explanation)
    : box(new QWidget), caption(new ElidedLabel("muted")), value(makeLabel({}, "headline")),
      detail(new ElidedLabel("caption")) {
    caption->setText(title);
    value->setObjectName(name);
    value->setTextInteractionFlags(Qt::TextSelectableByMouse);
    detail->setObjectName(QString(name) + "Detail");
    box->setMinimumWidth(126);
    box->setToolTip(explanation);
    box->setLayout(makeColumn({caption, value, detail}, 0));
}

void Headline::set(const std::string& figure, const std::string& note) const {
    value->setText(shown(figure));
    detail->setText(shown(note));
}

QWidget* makeHeadlineRow(std::initializer_list<Headline> headlines) {
    QHBoxLayout* row = makeRow({}, 14, {18, 12, 18, 14});
    for (const Headline& headline : headlines) {
        row->addWidget(headline.box, 1);
    }
    QFrame* card = makeFrame("sheet");
    card->setLayout(row);
    return card;
}

} // namespace ws
