#include "overview/overview_page.h"

#include "common/splitter.h"
#include "common/widgets.h"
#include "model/dimensions.h"
#include "overview/depth_pane.h"
#include "overview/treemap_pane.h"

namespace ws {
namespace {

constexpr int margin = 18;

} // namespace

OverviewPage::OverviewPage(Document& document)
    : describer_(document.workspace(), Priority::Interactive), facts_(new QWidget), treemap_(new TreemapPane(document)),
      depth_(new DepthPane(document)) {
    facts_->setObjectName("architectureFacts");
    auto* plots = new Splitter(Qt::Vertical, "overviewPlots", {{treemap_, 400}, {depth_, 290}});
    QVBoxLayout* column = makeColumn({facts_, plots}, 10, {margin, 12, margin, 4});
    column->setStretch(1, 1);
    setLayout(column);
    connect(treemap_, &TreemapPane::weightChosen, this, &OverviewPage::weightChosen);
    connect(depth_, &DepthPane::weightChosen, this, &OverviewPage::weightChosen);
    connect(&document, &Document::listingChanged, this, [this, &document] {
        describer_.run([model = document.opened()->model](Job&) { return describeArchitecture(*model); },
                       [this](const std::vector<Fact>& facts) {
                           constexpr qsizetype longestValue = 44;
                           qDeleteAll(facts_->findChildren<QWidget*>(Qt::FindDirectChildrenOnly));
                           for (const Fact& fact : facts) {
                               auto* figure = new Figure(shown(fact.label), fact.label.c_str());
                               figure->setValue(shown(fact.value).left(longestValue));
                               figure->setParent(facts_);
                               figure->show();
                           }
                           layOutFacts();
                       });
    });
}

void OverviewPage::layOutFacts() {
    constexpr int gap = 26;
    QRect place;
    for (QWidget* figure : facts_->findChildren<QWidget*>(Qt::FindDirectChildrenOnly)) {
        const QSize size = figure->sizeHint();
        const bool fits = place.right() + gap + size.width() <= width() - 2 * margin;
        place = {place.isNull() ? QPoint()
                 : fits         ? place.topRight() + QPoint(gap, 0)
                                : QPoint(0, place.bottom() + 8),
                 size};
        figure->setGeometry(place);
    }
    facts_->setFixedHeight(place.bottom() + 1);
}

void OverviewPage::resizeEvent(QResizeEvent* /*event*/) {
    layOutFacts();
}

bool OverviewPage::isSettled() const {
    return !describer_.isBusy() && treemap_->isSettled() && depth_->isSettled();
}

} // namespace ws
