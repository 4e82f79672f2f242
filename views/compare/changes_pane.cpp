#include "compare/changes_pane.h"

#include "analysis/listing/filter.h"
#include "common/splitter.h"
#include "common/table.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "tensor/tensor_view.h"

#include <QCheckBox>
#include <QLineEdit>

namespace ws {
namespace {

using Status = TensorChange::Status;
using Number = std::optional<double>;

bool isBroken(const TensorChange& change) {
    return change.difference && change.difference->nonFinite > 0;
}

std::vector<Table::Column> columnsFor(const std::shared_ptr<const Comparison>& comparison) {
    const auto at = [comparison](size_t item) -> const TensorChange& { return comparison->tensors[item]; };
    const auto figure = [at](const char* title, int width, size_t position, Number (*number)(const Difference&)) {
        return Table::Column{title, width, [=](size_t item) { return at(item).figures()[position]; },
                             [=](size_t item) {
                                 const std::optional<Difference>& difference = at(item).difference;
                                 return difference && difference->isMeasured() ? number(*difference) : Number();
                             }};
    };
    double largest = 0;
    for (const TensorChange& change : comparison->tensors) {
        largest = std::max(largest, change.difference.value_or(Difference()).relative());
    }
    std::vector<Table::Column> columns{
        {"Tensor", 0, [at](size_t item) { return at(item).name; }},
        {"Status", 76,
         [at](size_t item) { return isBroken(at(item)) ? "NaN, Inf" : std::string(statusName(at(item).status)); }},
        figure("Change", 70, 0, [](const Difference& difference) { return Number(difference.relative()); }),
        figure("Max diff", 88, 1, [](const Difference& difference) { return Number(difference.largest); }),
        figure("RMSE", 88, 2, [](const Difference& difference) { return Number(difference.rmse()); }),
        figure("Cosine", 76, 3, [](const Difference& difference) { return difference.cosine(); })};
    columns[1].colour = [at](size_t item) {
        const theme::Colours& colours = theme::colours();
        const std::array byStatus{colours.muted, colours.warning, colours.success, colours.error, colours.muted};
        return isBroken(at(item)) ? colours.error : byStatus[static_cast<size_t>(at(item).status)];
    };
    columns[2].bar = [at, largest](size_t item) {
        return at(item).difference.value_or(Difference()).relative() / largest;
    };
    return columns;
}

} // namespace

ChangesPane::ChangesPane(Workspace& workspace)
    : summary_(makeParagraph({}, "heading")), notes_(new Banner("caption", "compareNotes")),
      search_(
          makeSearchBox("changeSearch", "Filter the compared tensors", "Filter by name, glob, shape, type: or role:")),
      showsSame_(new QCheckBox("Unchanged too")), table_(new Table("changes", "Changed tensors")),
      view_(new TensorView(workspace, TensorView::Side::Difference)) {
    summary_->setObjectName("compareSummary");
    showsSame_->setObjectName("showSame");
    table_->setTextElideMode(Qt::ElideLeft);
    QFrame* left = makeFrame("panel");
    QVBoxLayout* column = makeColumn({summary_, notes_, makeRow({search_, showsSame_}), table_}, 6, {14, 10, 10, 0});
    column->setStretchFactor(table_, 1);
    left->setLayout(column);
    left->setMinimumWidth(380);
    setLayout(makeColumn({new Splitter(Qt::Horizontal, "compareColumns", {{left, 680}, {view_, 720}})}));
    connect(search_, &QLineEdit::textChanged, this, &ChangesPane::list);
    connect(showsSame_, &QCheckBox::toggled, this, &ChangesPane::list);
    connect(table_, &Table::itemChosen, this, [this](size_t item) { showChange(comparison_->tensors[item]); });
}

void ChangesPane::setComparison(std::shared_ptr<const Comparison> comparison) {
    comparison_ = std::move(comparison);
    summary_->setText(shown(comparison_->summary()));
    notes_->setMessages(comparison_->notes);
    view_->setSubject({}, true);
    showsSame_->setChecked(comparison_->isSame());
    list();
    table_->selectRow(0);
}

void ChangesPane::list() {
    const WeightFilter filter(search_->text().toStdString());
    std::vector<size_t> items;
    for (size_t item = 0; item < comparison_->tensors.size(); ++item) {
        const TensorChange& change = comparison_->tensors[item];
        if ((change.status != Status::Same || showsSame_->isChecked()) && filter.matches(change.latest())) {
            items.push_back(item);
        }
    }
    table_->setItems(columnsFor(comparison_), std::move(items));
}

void ChangesPane::showChange(const TensorChange& change) {
    std::vector<std::string> facts{std::string(statusName(change.status)), change.details()};
    if (change.before != nullptr && change.after != nullptr && change.status != Status::Reshaped) {
        facts.insert(facts.begin() + 1, formatShape(change.after->values->shape()));
    }
    std::erase(facts, "");
    TensorView::Subject subject{shown(change.name), shown(join(facts, "  ·  ")), change.latest().values};
    subject.isConvolution = change.latest().role == Role::Convolution;
    if (change.difference && change.status != Status::Same) {
        const bool isWhole = change.status != Status::Reshaped;
        subject.before = isWhole ? change.beforeValues : change.before->values;
        subject.after = isWhole ? change.afterValues : change.after->values;
        subject.difference = differenceTensor(change.beforeValues, change.afterValues);
        subject.rmse = [rmse = change.difference->rmse()](Job&) { return rmse; };
    }
    view_->setSubject(std::move(subject), true);
}

} // namespace ws
