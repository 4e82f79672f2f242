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

struct Category {
    std::string name;
    size_t series = 0;
    int64_t parameters = 0;
};

/// A number for each weight: its category's, or its measure.
struct Shading {
    std::vector<std::optional<double>> values;
    std::vector<std::optional<double>> ofNodes;
    std::vector<Category> categories;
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

/// The same in every model, so that two can be set side by side. The usually largest categories have the least
/// saturated colours.
size_t seriesOf(Role role) {
    constexpr std::array order{Role::Linear, Role::Embedding, Role::Convolution, Role::Head,  Role::Norm, Role::Bias,
                               Role::Buffer, Role::Optimizer, Role::Ema,         Role::Other, Role::Part};
    return static_cast<size_t>(std::ranges::find(order, role) - order.begin());
}

/// The largest category comes first. Types outnumber the colours, and so take them in that order.
Shading shadingByCategory(const Model& edited, bool isByRole) {
    const auto nameOf = [&](const Weight& weight) {
        return isByRole ? std::string(roleName(weight.role)) : weight.typeName();
    };
    Shading shading;
    std::vector<Category>& categories = shading.categories;
    for (const Weight& weight : edited.weights) {
        const auto known = std::ranges::find(categories, nameOf(weight), &Category::name);
        Category& category = known != categories.end()
                                 ? *known
                                 : categories.emplace_back(Category{nameOf(weight), seriesOf(weight.role)});
        category.parameters += parametersIn(weight);
    }
    std::ranges::stable_sort(categories, std::greater(), &Category::parameters);
    for (size_t rank = 0; rank < categories.size() && !isByRole; ++rank) {
        categories[rank].series = rank;
    }
    for (const Weight& weight : edited.weights) {
        shading.values.emplace_back(std::ranges::find(categories, nameOf(weight), &Category::name) -
                                    categories.begin());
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
                                             : theme::series(shading->categories[static_cast<size_t>(*value)].series);
    };
    const auto describe = [shading](size_t weight) {
        const std::optional<double> value = shading->values[weight];
        return shown(!value ? "no value"
                     : shading->measure != nullptr
                         ? fmt::format("{}: {}", shading->measure->name, formatMeasure(*value, shading->measure->unit))
                         : shading->categories[static_cast<size_t>(*value)].name);
    };
    TreemapPlot::Key key;
    for (const Category& category : shading->categories) {
        key.swatches.emplace_back(shown(category.name), theme::series(category.series));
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
