#pragma once

// The parts of the Hardware page that change only when the machine is examined again.

#include "common/widgets.h"
#include "doctor/machine_report.h"

namespace ws {

QFrame* makeHardwareCard(std::initializer_list<LayoutPart> parts);
/// Turns a clause from the core into a sentence, with a capital and a full stop.
QString sentence(const std::string& clause);

/// The back end, why it was chosen, and each problem with its fix.
QFrame* makeVerdictCard(const MachineReport& report);
QFrame* makeProblemCard(const std::vector<Problem>& problems);
QFrame* makeUnusedGpuCard(const UnusedGpu& gpu);
QFrame* makeNoGpuCard();
QFrame* makeLibraryCard(const MachineReport& report);
QFrame* makePythonCard(const MachineReport& report, QLayout* buttons);

/// A word on a coloured background. `tone` is "good", "bad" or "plain".
QLabel* makeChip(const QString& text, const char* tone);

} // namespace ws
