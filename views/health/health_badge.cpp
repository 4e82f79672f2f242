#include "health/health_badge.h"

#include "common/widgets.h"

namespace ws {

HealthBadge::HealthBadge(const Document& document) : document_(document) {
    setObjectName("healthBadge");
    setProperty("kind", "badge");
    setFocusPolicy(Qt::TabFocus);
    setToolTip("Show the health checks, which read every value");
    connect(&document, &Document::modelOpened, this, [this] {
        if (!hasVerdict_) {
            setVerdict({}, "plain");
        }
    });
}

void HealthBadge::setVerdict(const QString& verdict, const char* tone) {
    hasVerdict_ = !verdict.isEmpty();
    const bool isDamaged = !hasVerdict_ && document_.opened()->model->isPartial();
    setText(isDamaged ? "Damaged" : hasVerdict_ ? verdict : "Health not checked");
    setTone(*this, isDamaged ? "broken" : tone);
}

} // namespace ws
