#include "common/splitter.h"

#include "common/settings.h"

namespace ws {

Splitter::Splitter(Qt::Orientation orientation, const char* name, std::initializer_list<Part> parts)
    : QSplitter(orientation), name_(name) {
    setObjectName(name);
    setHandleWidth(1);
    setChildrenCollapsible(false);
    for (const Part& part : parts) {
        addWidget(part.widget);
        setStretchFactor(count() - 1, part.stretches ? 1 : 0);
        defaults_.append(part.size);
    }
    restore();
    connect(this, &QSplitter::splitterMoved, this, [this] {
        QStringList saved;
        for (int part = 0; part < count(); ++part) {
            saved.append(QString::number(widget(part)->isHidden() ? defaults_[part] : sizes()[part]));
        }
        settings::setLayout(name_, saved);
    });
}

void Splitter::restore() {
    const QStringList saved = settings::layout(name_).toStringList();
    QList<int> wanted = defaults_;
    for (qsizetype part = 0; part < std::min(wanted.size(), saved.size()); ++part) {
        wanted[part] = saved[part].toInt() > 0 ? saved[part].toInt() : wanted[part];
    }
    setSizes(wanted);
}

} // namespace ws
