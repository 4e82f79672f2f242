#pragma once

#include "export/pass.h"
#include "export/plan.h"
#include "formats/zip/writer.h"

namespace ws {

/// The part of a plan that only a PyTorch file has.
struct PyTorchFile {
    ZipLayout zip;
    /// The pickle and the other small entries, by their numbers.
    std::map<size_t, std::string> records;
    /// For each weight, the zip entry of each array that it is stored as. Empty where another weight fills it.
    std::vector<std::vector<std::optional<size_t>>> entries;
};

/// Fills in the plan's one file, around the source's containers and plain values, and adds what is lost of those.
void layOutPyTorchFile(ExportPlan& plan, std::map<std::string, std::string> metadata);

/// Writes the whole file. Returns the change of each of the `kept` weights.
std::vector<Change> writePyTorchFile(Job& job, const ExportPlan& plan, const std::vector<size_t>& kept,
                                     const OutputFile& file);

} // namespace ws
