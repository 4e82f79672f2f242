#include "hardware/hardware_page.h"

#include "base/text.h"
#include "common/progress_strip.h"
#include "common/widgets.h"

#include <QClipboard>
#include <QGuiApplication>

namespace ws {
namespace {

QFrame* makeCard(const QString& caption, std::initializer_list<LayoutPart> parts) {
    QFrame* card = makeFrame("card");
    card->setLayout(makeColumn({makeLabel(caption, "caption"), makeColumn(parts, 4), nullptr}, 5, {18, 14, 18, 12}));
    return card;
}

QString sentence(const std::string& clause) {
    const QString text = shown(clause);
    return text.left(1).toUpper() + text.mid(1) + ".";
}

QFrame* makeBackendCard(const MachineReport& report) {
    QLabel* device = makeLabel(report.device == "cpu" ? "CPU" : "GPU (" + shown(report.device) + ")", "title");
    device->setObjectName("backendName");
    QLabel* reason = makeParagraph("Chosen because " + shown(report.reason) + ".");
    reason->setObjectName("backendReason");
    QVBoxLayout* problems = makeColumn({});
    for (const Problem& problem : report.problems) {
        problems->addWidget(makeParagraph(sentence(problem.message) + "\n" + sentence(problem.fix), "warning"));
    }
    return makeCard("Quantization runs on", {device, reason, problems});
}

QFrame* makeGpuCard(const std::vector<Gpu>& gpus) {
    QVBoxLayout* list = makeColumn({}, 4);
    for (const Gpu& gpu : gpus) {
        list->addWidget(makeParagraph(shown(gpu.name), "figure"));
        list->addWidget(
            makeParagraph(shown(fmt::format("cuda:{}  ·  capability {}.{}  ·  {} of memory", gpu.index,
                                            gpu.capabilityMajor, gpu.capabilityMinor, formatBytes(gpu.memoryBytes)))));
    }
    if (gpus.empty()) {
        list->addWidget(makeLabel("None found", "figure"));
        list->addWidget(makeParagraph("Everything works without one."));
    }
    return makeCard("NVIDIA GPUs", {list});
}

QFrame* makeLibraryCard(const std::vector<Library>& libraries) {
    auto* grid = new QGridLayout;
    grid->setHorizontalSpacing(28);
    grid->setVerticalSpacing(9);
    grid->setColumnStretch(2, 1);
    grid->setContentsMargins(0, 4, 0, 0);
    int row = 0;
    for (const Library& library : libraries) {
        auto* path = new ElidedLabel("muted");
        path->setText(shown(library.path.string()));
        path->setToolTip(library.found() ? shownAsTooltip(library.path.string()) : QString());
        grid->addWidget(makeLabel(shown(library.name)), row, 0);
        grid->addWidget(library.found() ? makeLabel(shown(library.version)) : makeLabel("not found", "muted"), row, 1);
        grid->addWidget(path, row++, 2);
    }
    return makeCard("Libraries", {grid});
}

} // namespace

HardwarePage::HardwarePage(Workspace& workspace) : examiner_(workspace, Priority::Interactive) {
    QPushButton* copy = makeButton("Copy report", "copyReport");
    auto* error = new Banner("error", "hardwareError");
    connect(copy, &QPushButton::clicked, this, [this] { QGuiApplication::clipboard()->setText(reportText_); });
    connect(&examiner_, &Worker::failed, error, &Banner::setMessage);
    column_ = makeColumn(
        {makeRow({makeLabel("Hardware", "title"), nullptr, copy}), new ProgressStrip(examiner_, false), error}, 6);
    auto* content = new QWidget;
    content->setMaximumWidth(880);
    content->setLayout(makeColumn({column_, nullptr}, 0, {0, 28, 0, 20}));
    QHBoxLayout* centred = makeRow({nullptr, content, nullptr}, 0, {20, 0, 20, 0});
    centred->setStretch(1, 1000);
    auto* page = new QWidget;
    page->setLayout(centred);
    setLayout(makeColumn({makeScrollArea(page)}));
}

void HardwarePage::showReport(const MachineReport& report) {
    reportText_ = QString::fromStdString(reportText(report));
    QFrame* cpu = makeCard(
        "Processor",
        {makeParagraph(shown(report.cpu.model), "figure"),
         makeParagraph(shown(fmt::format("{}  ·  {} kernels  ·  {} of memory", countOf(report.cpu.cores, "core"),
                                         report.simdTarget, formatBytes(report.cpu.memoryBytes))))});
    QHBoxLayout* processors = makeRow({cpu, makeGpuCard(report.gpus)}, 12);
    processors->setStretch(0, 1);
    processors->setStretch(1, 1);
    delete std::exchange(cards_, new QWidget);
    cards_->setLayout(makeColumn({makeBackendCard(report), processors, makeLibraryCard(report.libraries)}, 12));
    column_->addWidget(cards_);
}

void HardwarePage::showEvent(QShowEvent* /*event*/) {
    if (cards_ == nullptr && !examiner_.isBusy()) {
        examiner_.run([](Job&) { return examineMachine(); },
                      [this](const MachineReport& report) { showReport(report); });
    }
}

} // namespace ws
