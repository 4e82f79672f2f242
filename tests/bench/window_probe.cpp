// The real window with a stopwatch, for window.py. It prints milliseconds as JSON.
//
// usage: window_probe bare | launch MODEL | picture MODEL TENSOR | stalls MODEL | slider MODEL | structure MODEL
// "bare" and "launch" give the monotonic clock, for the caller to subtract its own reading from.

#include "base/json.h"
#include "base/system.h"
#include "common/theme.h"
#include "hardware/cpu.h"
#include "structure/diagram_view.h"
#include "tensor/tensor_view.h"
#include "tensors/tensor_browser.h"
#include "window/main_window.h"
#include "window/model_page.h"

#include <QApplication>
#include <QCheckBox>
#include <QComboBox>
#include <QHeaderView>
#include <QLineEdit>
#include <QScrollBar>
#include <QSlider>
#include <QTreeView>
#include <QWheelEvent>

#include <iostream>

using namespace ws;

namespace {

using Page = ModelPage::Page;

double now() {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Runs the event loop, which looks at the condition every millisecond.
void waitUntil(const std::function<bool()>& isOver) {
    QEventLoop loop;
    QTimer look;
    QObject::connect(&look, &QTimer::timeout, &loop, [&] { isOver() ? loop.quit() : void(); });
    look.start(1);
    loop.exec();
}

void waitFor(double milliseconds) {
    waitUntil([end = now() + milliseconds] { return now() >= end; });
}

/// The time at which the first frame with a widget that `counts` has gone to the display.
double waitForPaint(std::function<bool(const QWidget&)> counts) {
    struct Watch final : QObject {
        std::function<bool(const QWidget&)> counts;
        double sentAt = 0;

        bool eventFilter(QObject* watched, QEvent* event) override {
            if (event->type() == QEvent::Paint && watched->isWidgetType() && counts(*static_cast<QWidget*>(watched))) {
                QCoreApplication::postEvent(this, new QEvent(QEvent::User), Qt::HighEventPriority);
            }
            return false;
        }
        void customEvent(QEvent* /*event*/) override { sentAt = sentAt > 0 ? sentAt : now(); }
    } watch;
    watch.counts = std::move(counts);
    qApp->installEventFilter(&watch);
    waitUntil([&] { return watch.sentAt > 0; });
    return watch.sentAt;
}

/// The longest time between two turns of the event loop while `act` runs.
double longestStall(const std::function<void()>& act) {
    double last = now();
    double longest = 0;
    QTimer tick;
    QObject::connect(&tick, &QTimer::timeout, [&] { longest = std::max(longest, now() - std::exchange(last, now())); });
    tick.start(1);
    act();
    waitFor(100);
    return longest;
}

double waitForTree() {
    return waitForPaint([](const QWidget& widget) {
        const auto* tree = qobject_cast<const QTreeView*>(widget.parent());
        return tree != nullptr && tree->viewport() == &widget && tree->model()->rowCount() > 0;
    });
}

Json timePicture(ModelPage& model, const std::string& name) {
    const Model& listed = *model.document().listed()->model;
    const auto* heatmap = model.findChild<HeatmapPlot*>();
    const auto hasPicture = [&](const QWidget& widget) {
        return widget.parent() == heatmap && heatmap->heatmapPicture().map;
    };
    const double start = now();
    model.findChild<TensorBrowser*>()->choose(static_cast<size_t>(&listed.require(name) - listed.weights.data()));
    model.showPage(Page::Tensor);
    const double first = waitForPaint(hasPicture) - start;
    waitUntil([&] { return model.findChild<TensorView*>()->content().has_value(); });
    return {{"first", first}, {"exact", now() - start}};
}

void zoomInAndOut(ModelPage& model) {
    model.showPage(Page::Tensor);
    auto* heatmap = model.findChild<HeatmapPlot*>();
    waitUntil([&] { return model.isSettled(); });
    for (int notch = 0; notch < 56; ++notch) {
        const QPoint at = heatmap->rect().center();
        QWheelEvent wheel(at, heatmap->mapToGlobal(at), {}, {0, notch < 28 ? 120 : -120}, {}, {}, Qt::NoScrollPhase,
                          false);
        QApplication::sendEvent(heatmap, &wheel);
        waitFor(40);
    }
}

void typeFilters(ModelPage& model) {
    model.showPage(Page::Tensors);
    auto* search = model.findChild<QLineEdit*>("tensorSearch");
    for (const QString filter : {"experts.1*.up", "type:bf16 -gate", "2000x1000"}) {
        for (int length = 1; length <= 2 * filter.size(); ++length) {
            search->setText(filter.left(length <= filter.size() ? length : 2 * filter.size() - length));
            waitFor(80);
        }
    }
    waitUntil([&] { return model.isSettled(); });
}

void sortAndScroll(ModelPage& model) {
    auto* tree = model.findChild<QTreeView*>("tensorTree");
    tree->header()->setSortIndicator(TensorTreeModel::columnOf(Measure::Deviation), Qt::DescendingOrder);
    for (int step = 0; step <= 40; ++step) {
        waitFor(60);
        tree->verticalScrollBar()->setValue(tree->verticalScrollBar()->maximum() * step / 40);
    }
}

Json timeStalls(ModelPage& model) {
    const std::shared_ptr<ModelScan> scan = model.document().listed()->scan;
    Json stalls;
    stalls["scanning"] = longestStall([&] {
        for (const Page page : {Page::Overview, Page::Tensors}) {
            model.showPage(page);
            waitFor(2000);
        }
    });
    stalls["zooming"] = longestStall([&] { zoomInAndOut(model); });
    stalls["filtering"] = longestStall([&] { typeFilters(model); });
    stalls["sorting"] = longestStall([&] { sortAndScroll(model); });
    stalls["filtering a sorted list"] = longestStall([&] { typeFilters(model); });
    return {{"stalls", stalls}, {"scanned", scan->ended()}};
}

void zoomStructure(DiagramView& view) {
    // Around the experts, whose cells are the most to paint.
    const std::vector<DiagramSpot>& blocks = view.diagram()->blocks();
    const Box experts =
        std::ranges::find_if(blocks, [](const DiagramSpot& spot) { return spot.block->experts > 0; })->box;
    for (int notch = 0; notch < 56; ++notch) {
        const QPointF at = view.pixelOf({experts.x + experts.width / 2, experts.y + experts.height / 2});
        QWheelEvent wheel(at, view.mapToGlobal(at), {}, {0, notch < 14 || notch >= 42 ? 120 : -120}, {},
                          Qt::ControlModifier, Qt::NoScrollPhase, false);
        QApplication::sendEvent(view.viewport(), &wheel);
        waitFor(40);
    }
}

Json timeStructure(ModelPage& model) {
    auto& view = *model.findChild<DiagramView*>();
    const auto settle = [&] { waitUntil([&] { return model.isSettled() && view.diagram(); }); };
    Json stalls;
    stalls["drawing"] = longestStall(settle);
    stalls["zooming"] = longestStall([&] { zoomStructure(view); });
    stalls["colouring"] = longestStall([&] {
        for (const ColourBy by : {ColourBy::Type, ColourBy::Size, ColourBy::Sparsity}) {
            model.findChild<QComboBox*>("structureColour")->setCurrentIndex(static_cast<int>(by));
            waitFor(500);
        }
    });
    stalls["unfolding"] = longestStall([&] {
        model.findChild<QComboBox*>("structureColour")->setCurrentIndex(static_cast<int>(ColourBy::Part));
        model.findChild<QCheckBox*>("structureEveryLayer")->setChecked(true);
        settle();
    });
    stalls["zooming every layer"] = longestStall([&] { zoomStructure(view); });
    int64_t cells = 0;
    for (const DiagramSpot& spot : view.diagram()->blocks()) {
        cells += std::ssize(spot.block->expertWeights);
    }
    return {{"stalls", stalls}, {"experts", cells}};
}

/// From each move until the frame that has both the model's figures and the heatmap for it.
Json timeSlider(ModelPage& model) {
    Document& document = model.document();
    const auto* view = model.findChild<TensorView*>();
    const auto* heatmap = model.findChild<HeatmapPlot*>();
    model.showPage(Page::Tensor);
    model.setRecipeShown(true);
    waitUntil([&] { return model.isSettled() && document.listed()->scan->isDone(); });
    document.setRecipe({{{PruneStep{{0.2}, true}}}}, "Prune");
    waitUntil([&] { return model.isSettled(); });
    auto* slider = model.findChild<QSlider*>("pruneSlider");
    std::vector<double> moves;
    for (int percent = 21; percent <= 80; ++percent) {
        const auto outcome = document.outcome();
        const auto map = heatmap->heatmapPicture().map;
        bool hasFigures = false;
        bool hasPicture = false;
        const double start = now();
        slider->setValue(percent);
        const double painted = waitForPaint([&](const QWidget& widget) {
            hasFigures = hasFigures ||
                         (widget.objectName() == "resultZeros" && document.outcome() && document.outcome() != outcome);
            hasPicture = hasPicture || (widget.parent() == heatmap && heatmap->heatmapPicture().map != map);
            return hasFigures && hasPicture;
        });
        moves.push_back(painted - start);
        waitFor(15);
    }
    const double rested = now();
    waitUntil([&] { return model.isSettled() && view->content(); });
    return {{"moves", moves}, {"exact", now() - rested}};
}

Json probe(const QStringList& words) {
    if (words.value(1) == "bare") {
        QTreeView bare;
        bare.resize(1440, 900);
        bare.show();
        return {{"painted", waitForPaint([](const QWidget&) { return true; })}};
    }
    theme::apply();
    Workspace workspace(usableCores());
    MainWindow window(workspace);
    window.open(words.value(2));
    window.show();
    if (const double painted = waitForTree(); words.value(1) == "launch") {
        return {{"painted", painted}};
    }
    ModelPage& model = *window.currentModel();
    if (words.value(1) == "structure") {
        return timeStructure(model);
    }
    waitUntil([&] { return model.isSettled(); });
    if (words.value(1) == "slider") {
        return timeSlider(model);
    }
    return words.value(1) == "picture" ? timePicture(model, words.value(3).toStdString()) : timeStalls(model);
}

} // namespace

int main(int count, char** words) {
    try {
        prepareProcess();
        const QApplication application(count, words);
        std::cout << jsonText(probe(QApplication::arguments()));
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
