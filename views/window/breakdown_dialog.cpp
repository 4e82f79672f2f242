#include "window/breakdown_dialog.h"

#include "common/widgets.h"

#include <QHeaderView>
#include <QTreeWidget>

namespace ws {

BreakdownDialog::BreakdownDialog(const Document& document, QWidget* parent)
    : QDialog(parent), counted_(document.counted()), counter_(document.workspace(), Priority::Interactive),
      table_(new QTreeWidget) {
    setWindowTitle("Breakdown");
    setAttribute(Qt::WA_DeleteOnClose);
    resize(860, 480);
    table_->setObjectName("breakdownTable");
    table_->setAccessibleName("Parameters by group");
    table_->setRootIsDecorated(false);
    table_->setUniformRowHeights(true);
    table_->setTextElideMode(Qt::ElideMiddle);
    table_->setHeaderLabels({"Group", "Tensors", "Parameters", "Share", "Trainable as saved", "Size", "Bits/weight"});
    table_->header()->setStretchLastSection(false);
    table_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
    for (int column = 1; column < table_->columnCount(); ++column) {
        table_->headerItem()->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
        table_->setColumnWidth(column, column == 2 || column == 4 ? 124 : 80);
    }
    const std::array<QPushButton*, 4> tabs{
        makeButton("By role", "byRole", "quiet"), makeButton("By type", "byType", "quiet"),
        makeButton("By module", "byModule", "quiet"), makeButton("By part", "byPart", "quiet")};
    QPushButton* close = makeButton("Close", "closeBreakdown");
    setLayout(makeColumn(
        {makeRow({makeLabel(shown(formatCount(counted_->counts.total)) + " parameters", "title"), nullptr,
                  makeSwitch({tabs[0], tabs[1], tabs[2], tabs[3]})}),
         table_,
         makeRow({makeLabel("Tied weights count once. Buffers, optimizer state and EMA copies do not count.", "muted"),
                  nullptr, close})},
        12, {22, 20, 22, 18}));
    for (size_t tab = 0; tab < tabs.size(); ++tab) {
        connect(tabs[tab], &QPushButton::clicked, this, [this, tab] { count(static_cast<Grouping>(tab)); });
    }
    connect(close, &QPushButton::clicked, this, &QDialog::accept);
    count(Grouping::Role);
}

void BreakdownDialog::count(Grouping grouping) {
    counter_.run([model = counted_->model, grouping](Job&) { return breakDown(*model, grouping); },
                 [this](const std::vector<Share>& shares) {
                     constexpr size_t mostRows = 2000;
                     table_->clear();
                     for (const Share& share : std::span(shares).first(std::min(shares.size(), mostRows))) {
                         auto* row = new QTreeWidgetItem(
                             table_, {shown(share.name), shown(formatCount(share.tensors)),
                                      shown(formatCount(share.parameters)),
                                      shown(formatPercent(share.parameters, counted_->counts.total)),
                                      shown(formatCount(share.trainable)), shown(formatBytes(share.bytes)),
                                      QString::number(bitsPerWeight(share.bytes, share.parameters), 'f', 2)});
                         row->setToolTip(0, shownAsTooltip(share.name));
                         for (int column = 1; column < table_->columnCount(); ++column) {
                             row->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
                         }
                     }
                     if (shares.size() > mostRows) {
                         new QTreeWidgetItem(table_, {QString("and %1 more").arg(shares.size() - mostRows)});
                     }
                 });
}

} // namespace ws
