#pragma once

// The parts of the Hardware page that do not change between two looks at the machine.

#include "common/widgets.h"
#include "doctor/machine_report.h"

namespace ws {

QFrame* makeHardwareCard(std::initializer_list<LayoutPart> parts);
/// A clause of the core's, with a capital and a full stop.
QString sentence(const std::string& clause);

/// The back end, why it was chosen, and each problem with its fix.
QFrame* makeVerdictCard(const MachineReport& report);
QFrame* makeProblemCard(const std::vector<Problem>& problems);
QFrame* makeUnusedGpuCard(const UnusedGpu& gpu);
QFrame* makeNoGpuCard();
QFrame* makeLibraryCard(const MachineReport& report);
QFrame* makePythonCard(const MachineReport& report, QLayout* buttons);

/// A word on a coloured ground. `tone` is "good", "bad" or "plain".
QLabel* makeChip(const QString& text, const char* tone);

} // namespace ws
