#include "overview/treemap_pane.h"

#include "common/colour_map.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "plots/treemap_plot.h"

namespace ws {
namespace {

constexpr int byRole = 0;
constexpr int byType = 1;
constexpr std::array colourMeasures{Measure::Sparsity, Measure::Error, Measure::Deviation, Measure::Largest};

/// A number for each weight: its category's, or its measure.
struct Shading {
    std::vector<std::optional<double>> values;
    std::vector<std::optional<double>> ofNodes;
    std::vector<std::string> categories;
    const MeasureInfo* measure = nullptr;
    double highest = 0;
};

Shading shadingByMeasure(const Survey& survey, const Model& edited, Measure measure) {
    Shading shading;
    shading.measure = &infoOf(measure);
    for (size_t index = 0; index < edited.weights.size(); ++index) {
        const std::optional<double> value = shading.values.emplace_back(survey.valueOf(measure, index));
        shading.highest = std::max(shading.highest, parametersIn(edited.weights[index]) > 0 ? value.value_or(0) : 0);
    }
    return shading;
}

/// The largest category comes first, and so has the calmest colour.
Shading shadingByCategory(const Model& edited, bool isByRole) {
    const auto categoryOf = [&](const Weight& weight) {
        return isByRole ? std::string(roleName(weight.role)) : weight.typeName();
    };
    std::map<std::string, int64_t> sizes;
    for (const Weight& weight : edited.weights) {
        sizes[categoryOf(weight)] += parametersIn(weight);
    }
    Shading shading;
    std::ranges::transform(sizes, std::back_inserter(shading.categories), [](const auto& each) { return each.first; });
    std::ranges::stable_sort(shading.categories, std::greater(), [&](const std::string& name) { return sizes[name]; });
    for (const Weight& weight : edited.weights) {
        shading.values.emplace_back(std::ranges::find(shading.categories, categoryOf(weight)) -
                                    shading.categories.begin());
    }
    return shading;
}

Shading shadingOf(const ModuleTree& tree, const Survey& survey, const Model& edited, int choice) {
    Shading shading = choice > byType
                          ? shadingByMeasure(survey, edited, colourMeasures[static_cast<size_t>(choice - byType - 1)])
                          : shadingByCategory(edited, choice == byRole);
    shading.ofNodes = nodeValues(tree, shading.values,
                                 shading.measure == nullptr                 ? Rollup::OfLargest
                                 : shading.measure->id == Measure::Sparsity ? Rollup::Mean
                                                                            : Rollup::Highest);
    return shading;
}

TreemapPlot::Paint paintOf(const std::shared_ptr<const Shading>& shading) {
    const auto colourOf = [shading](size_t node) {
        const std::optional<double> value = shading->ofNodes[node];
        return !value                        ? theme::colours().line
               : shading->measure != nullptr ? QColor(sequentialColour(*value / shading->highest))
                                             : theme::series(static_cast<size_t>(*value));
    };
    const auto describe = [shading](size_t weight) {
        const std::optional<double> value = shading->values[weight];
        return shown(!value ? "no value"
                     : shading->measure != nullptr
                         ? fmt::format("{}: {}", shading->measure->name, formatMeasure(*value, shading->measure->unit))
                         : shading->categories[static_cast<size_t>(*value)]);
    };
    TreemapPlot::Key key;
    for (const std::string& category : shading->categories) {
        key.swatches.emplace_back(shown(category), theme::series(key.swatches.size()));
    }
    if (shading->measure != nullptr && shading->highest > 0) {
        key.low = shown(formatMeasure(0, shading->measure->unit));
        key.high = shown(formatMeasure(shading->highest, shading->measure->unit));
    } else if (shading->measure != nullptr && std::ranges::count(shading->values, 0.0) > 0) {
        key.swatches.emplace_back(shown(formatMeasure(0, shading->measure->unit)), QColor(sequentialColour(0)));
    }
    if (shading->measure != nullptr && std::ranges::count(shading->values, std::optional<double>()) > 0) {
        key.swatches.emplace_back(shading->measure->id == Measure::Error ? "not edited by the recipe" : "not read",
                                  theme::colours().line);
    }
    return {colourOf, describe, key};
}

} // namespace

TreemapPane::TreemapPane(Document& document)
    : document_(document), sizer_(document.workspace(), Priority::Interactive),
      painter_(document.workspace(), Priority::Interactive),
      area_(makeCompactPicker({"Area: parameters", "Area: bytes"}, "treemapArea", "What the area shows")),
      colour_(makeCompactPicker(
          {"Colour: role", "Colour: type", "Colour: sparsity", "Colour: error", "Colour: std", "Colour: max |x|"},
          "treemapColour", "What the colour shows")),
      plot_(new TreemapPlot) {
    QPushButton* up = makeButton("‹ Up", "treemapUp", "quiet");
    auto* title = new ElidedLabel("heading");
    title->setObjectName("treemapTitle");
    QHBoxLayout* header = makeRow({up, title, area_, colour_}, 6);
    header->setStretch(1, 1);
    setLayout(makeColumn({header, plot_}, 6));

    connect(up, &QPushButton::clicked, plot_, &TreemapPlot::goUp);
    connect(plot_, &TreemapPlot::rootChanged, this, [this, up, title] {
        up->setVisible(plot_->root() != 0);
        title->setText(plot_->root() != 0 ? plot_->nameOf(plot_->root()) : "Where the weights are");
    });
    connect(plot_, &TreemapPlot::weightChosen, this, &TreemapPane::weightChosen);
    connect(area_, &Picker::currentIndexChanged, this, &TreemapPane::measureAreas);
    connect(colour_, &Picker::currentIndexChanged, this, &TreemapPane::paint);
    connect(theme::notifier(), &theme::Notifier::changed, this, &TreemapPane::paint);
    connect(&document, &Document::listingChanged, this, [this] {
        painter_.abandon();
        sizer_.abandon();
        plot_->setTree(nullptr, nullptr, false);
        measureAreas();
    });
    connect(&document, &Document::planChanged, this, &TreemapPane::measureAreas);
    connect(&document, &Document::outcomeChanged, this, &TreemapPane::paint);
    connect(&document.scanner(), &Scanner::progressed, this, [this] {
        if (colour_->currentIndex() > byType) {
            paint();
        }
    });
}

void TreemapPane::showEvent(QShowEvent* /*event*/) {
    measureAreas();
}

void TreemapPane::measureAreas() {
    if (!isVisible() || !document_.listed()) {
        return;
    }
    const ListingPtr listing = document_.listed();
    const bool inBytes = area_->currentIndex() == 1;
    sizer_.run(
        [listing, edited = document_.edited(), inBytes](Job&) {
            return std::make_shared<const std::vector<int64_t>>(nodeSizes(listing->tree, *edited, inBytes));
        },
        [this, listing, inBytes](const auto& sizes) {
            plot_->setTree({listing, &listing->tree}, sizes, inBytes);
            paint();
        });
}

void TreemapPane::paint() {
    if (isVisible() && document_.listed()) {
        painter_.run(
            [listing = document_.listed(), survey = document_.survey(), edited = document_.edited(),
             choice = colour_->currentIndex()](Job&) {
                return std::make_shared<const Shading>(shadingOf(listing->tree, survey, *edited, choice));
            },
            [this](const auto& shading) { plot_->setPaint(paintOf(shading)); }, Worker::Running::Finish);
    }
}

} // namespace ws
