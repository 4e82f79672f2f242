#include "hardware/cards.h"

#include "base/text.h"
#include "doctor/machine_text.h"

namespace ws {
namespace {

QLabel* named(QLabel* label, const char* name) {
    label->setObjectName(name);
    return label;
}

QFrame* makeProblem(const Problem& problem) {
    QFrame* frame = makeFrame("problem");
    frame->setLayout(makeColumn({named(makeParagraph(sentence(problem.message), "cause"), "problemCause"),
                                 named(makeParagraph("To fix it, " + shown(problem.fix) + ".", ""), "problemFix")},
                                3, {12, 9, 12, 9}));
    return frame;
}

QLayout* makeProblems(const std::vector<Problem>& problems) {
    QVBoxLayout* list = makeColumn({}, 8, {0, problems.empty() ? 0 : 4, 0, 0});
    for (const Problem& problem : problems) {
        list->addWidget(makeProblem(problem));
    }
    return list;
}

QGridLayout* makeGrid(int stretchedColumn) {
    auto* grid = new QGridLayout;
    grid->setHorizontalSpacing(22);
    grid->setVerticalSpacing(7);
    grid->setColumnStretch(stretchedColumn, 1);
    grid->setContentsMargins(0, 4, 0, 0);
    return grid;
}

QString headlineOf(const MachineReport& report) {
    const auto chosen = std::ranges::find(report.gpus, report.device, &GpuReport::device);
    return chosen != report.gpus.end() ? shown(chosen->gpu.name) : "CPU";
}

QLabel* makeStateChip(const MachineReport& report) {
    if (report.device != "cpu") {
        return makeChip("GPU in use", "good");
    }
    const bool hasGpu = !report.gpus.empty() || !report.unusedGpus.empty();
    if (report.deviceProblems.empty()) {
        return makeChip(hasGpu ? "GPU not used" : "Ready", hasGpu ? "plain" : "good");
    }
    return makeChip(hasGpu ? "GPU not used" : "CUDA does not work", "bad");
}

} // namespace

QFrame* makeHardwareCard(std::initializer_list<LayoutPart> parts) {
    QFrame* card = makeFrame("card");
    card->setLayout(makeColumn({makeColumn(parts, 6), nullptr}, 0, {18, 14, 18, 14}));
    return card;
}

QString sentence(const std::string& clause) {
    const QString text = shown(clause);
    return text.left(1).toUpper() + text.mid(1) + ".";
}

QLabel* makeChip(const QString& text, const char* tone) {
    QLabel* chip = makeLabel(text, "chip");
    chip->setProperty("tone", tone);
    chip->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
    return chip;
}

QFrame* makeVerdictCard(const MachineReport& report) {
    // When the reason is one of the problems, it is said once, beside its fix.
    const bool isSaidBelow = std::ranges::count(report.deviceProblems, report.reason, &Problem::message) > 0;
    QLabel* reason = makeParagraph(isSaidBelow ? "Everything still works, but no GPU can help until this is fixed."
                                               : "Chosen because " + shown(report.reason) + ".");
    return makeHardwareCard(
        {makeRow({makeLabel("Quantization runs on", "caption"), nullptr, named(makeStateChip(report), "backendState")}),
         named(makeParagraph(headlineOf(report), "title"), "backendName"), named(reason, "backendReason"),
         makeProblems(report.deviceProblems)});
}

QFrame* makeProblemCard(const std::vector<Problem>& problems) {
    return makeHardwareCard({makeLabel("Problems with libraries and Python", "caption"), makeProblems(problems)});
}

QFrame* makeUnusedGpuCard(const UnusedGpu& gpu) {
    return makeHardwareCard({makeRow({makeLabel(shown("GPU at " + gpu.busId), "caption"), nullptr,
                                      makeChip(gpu.isHidden ? "Hidden" : "Present, unused", "plain")}),
                             named(makeParagraph(shown(gpu.name), "figure"), "unusedName"),
                             named(makeParagraph(sentence(gpu.reason)), "unusedReason")});
}

QFrame* makeNoGpuCard() {
    return makeHardwareCard({makeRow({makeLabel("GPU", "caption"), nullptr, makeChip("Optional", "plain")}),
                             makeLabel("None found", "figure"), makeParagraph("Everything works without one.")});
}

QFrame* makeLibraryCard(const MachineReport& report) {
    QGridLayout* grid = makeGrid(3);
    int line = 0;
    for (const LibraryRow& row : libraryRows(report)) {
        const char* kind = row.isLoaded ? "" : "muted";
        auto* path = new ElidedLabel("muted");
        path->setText(shown(row.path.string()));
        path->setToolTip(row.path.empty() ? QString() : shownAsTooltip(row.path.string()));
        grid->addWidget(makeLabel(shown(row.name)), line, 0);
        grid->addWidget(makeLabel(shown(row.version), kind), line, 1);
        grid->addWidget(makeLabel(shown(row.remark), kind), line, 2);
        grid->addWidget(path, line, 3);
        grid->addWidget(makeLabel(shown(row.source), "caption"), line++, 4, Qt::AlignRight);
    }
    QLabel* note = makeParagraph("A copy wins if the system's loader would give it to a program. To quantize on a GPU, "
                                 "Weightscope needs only the driver and its CUDA module.",
                                 "caption");
    note->setContentsMargins(0, 6, 0, 0);
    return makeHardwareCard({makeLabel("Libraries", "caption"), grid, note});
}

QFrame* makePythonCard(const MachineReport& report, QLayout* buttons) {
    QGridLayout* grid = makeGrid(1);
    int line = 0;
    for (const auto& [caption, value] : pythonRows(report)) {
        auto* text = new ElidedLabel("");
        text->setObjectName("pythonValue");
        text->setText(shown(value));
        text->setToolTip(shownAsTooltip(value));
        grid->addWidget(makeLabel(shown(caption), "muted"), line, 0);
        grid->addWidget(text, line++, 1);
    }
    if (line == 0) {
        grid->addWidget(makeParagraph("None is active. Choose one to see what its torch and bitsandbytes would load."),
                        0, 0, 1, 2);
    }
    return makeHardwareCard(
        {makeRow({makeLabel("Python environment, read and never run", "caption"), nullptr, buttons}), grid});
}

} // namespace ws
