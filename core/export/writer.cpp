#include "export/writer.h"

#include "base/scratch.h"
#include "base/text.h"
#include "export/destination.h"
#include "export/folder_output.h"
#include "export/pass.h"
#include "export/pytorch_file.h"
#include "export/verify.h"
#include "formats/npy.h"
#include "formats/zip/checksum.h"
#include "tensor/cast.h"

#include <numeric>

namespace ws {
namespace {

std::vector<Change> writePlaced(Job& job, const ExportPlan& plan, const std::vector<size_t>& kept,
                                const std::vector<OutputFile>& files) {
    return computeWeights(job, plan.edited.model, kept,
                          [&](size_t weight, size_t entry, int64_t offset, const void* data, int64_t bytes) {
                              if (const ExportPlan::Placement& place = plan.placements[weight];
                                  !place.offsets.empty()) {
                                  files[place.file].write(place.offsets[entry] + offset, data, bytes);
                              }
                          });
}

Outcome writeWeights(Job& job, const Model& source, const ExportPlan& plan, const std::vector<OutputFile>& files) {
    const Model& model = plan.edited.model;
    std::vector<size_t> kept(model.weights.size());
    std::iota(kept.begin(), kept.end(), 0);
    std::erase_if(kept, [&](size_t index) { return model.weights[index].isDropped; });
    // A file may end in padding, which no tensor writes.
    for (size_t file = 0; file < files.size(); ++file) {
        files[file].write(plan.files[file].bytes - 1, std::string(1, '\0'));
    }
    const std::vector<Change> measured =
        plan.pyTorch ? writePyTorchFile(job, plan, kept, files.front()) : writePlaced(job, plan, kept, files);
    verifyEntriesRead(job, source.container);
    for (const Container& other : plan.edited.otherSources) {
        verifyEntriesRead(job, other);
    }
    // Headers go last, so that a file left by a killed export is never mistaken for a model.
    job.beginStage("Syncing", std::ssize(files));
    for (size_t file = 0; file < files.size(); ++file) {
        files[file].write(0, plan.files[file].header);
        files[file].sync();
        job.advance(1);
    }
    std::vector<std::optional<Change>> changes(model.weights.size());
    for (size_t slot = 0; slot < kept.size(); ++slot) {
        changes[kept[slot]] = measured[slot];
    }
    return summarize(source, model, changes);
}

void writeSideFile(Job& job, const SideFile& side, const FolderOutput& folder, const std::string& name) {
    fs::create_directories((folder.path() / name).parent_path());
    const OutputFile out(folder.path() / name, folder.destination() / name);
    if (side.text) {
        out.write(0, *side.text);
    } else {
        const InputFile in(side.source);
        for (int64_t chunk = 0; chunk < chunkCount(in.size()); ++chunk) {
            job.throwIfCancelled();
            const Range range = chunkRange(in.size(), chunk);
            out.write(range.first, in.readString(range.first, range.count));
        }
    }
    out.sync();
}

Outcome writeFolder(Job& job, const Model& source, const ExportPlan& plan, const fs::path& output, bool replace) {
    FolderOutput folder(output, replace);
    requireFreeSpace(folder.path(), plan.totalBytes());
    for (const auto& [name, side] : plan.sideFiles) {
        writeSideFile(job, side, folder, name);
    }
    folder.requireReplaceable();
    std::vector<OutputFile> files;
    std::vector<fs::path> paths;
    files.reserve(plan.files.size());
    for (const ExportPlan::File& file : plan.files) {
        fs::create_directories((folder.path() / file.name).parent_path());
        files.emplace_back(paths.emplace_back(folder.path() / file.name), folder.destination() / file.name);
    }
    Outcome outcome = writeWeights(job, source, plan, files);
    verifyExport(job, plan, paths, output);
    folder.commit(outcome.warnings, outcome.notes);
    return outcome;
}

Outcome writeStaged(Job& job, const Model& source, const ExportPlan& plan, const Staging& staging,
                    const fs::path& output) {
    requireFreeSpace(staging.path(), plan.files.front().bytes);
    std::vector<OutputFile> files;
    files.emplace_back(staging.path(), output);
    Outcome outcome = writeWeights(job, source, plan, files);
    verifyExport(job, plan, {staging.path()}, output);
    return outcome;
}

Outcome writeSingleFile(Job& job, const Model& source, const ExportPlan& plan, const fs::path& output, bool replace) {
    requireWritableFile(output, replace);
    Staging staging(output, Staging::Kind::File);
    Outcome outcome = writeStaged(job, source, plan, staging, output);
    staging.commit(replace);
    return outcome;
}

/// Two files cannot take their names in one step. The old mmproj is moved aside, and comes back if the model fails.
Outcome writeWithMmproj(Job& job, const Model& source, const ExportPlan& plan, const fs::path& output, bool replace) {
    const fs::path towerPath = mmprojPathFor(output);
    requireWritableFile(output, replace);
    requireWritableFile(towerPath, replace);
    Staging model(output, Staging::Kind::File);
    Staging tower(towerPath, Staging::Kind::File);
    Staging oldTower(towerPath, Staging::Kind::File);
    requireFreeSpace(model.path(), plan.bytes());
    writeStaged(job, plan.mmproj->edited.model, *plan.mmproj, tower, towerPath);
    Outcome outcome = writeStaged(job, source, plan, model, output);

    std::error_code failure;
    const bool replacesTower = replace && isTaken(towerPath);
    if (replacesTower) {
        requireWritableFile(towerPath, replace); // A folder that took the name by now must not be removed.
        fs::permissions(tower.path(),
                        fs::status(towerPath, failure).permissions() & fs::status(tower.path()).permissions(), failure);
        fs::rename(towerPath, oldTower.path());
    }
    try {
        tower.commit(false);
        model.commit(replace);
    } catch (...) {
        if (!model.isCommitted() && replacesTower) {
            fs::rename(oldTower.path(), towerPath, failure);
            if (failure) {
                oldTower.keep();
            }
        } else if (!model.isCommitted() && tower.isCommitted()) {
            fs::remove(towerPath, failure);
        }
        throw;
    }
    return outcome;
}

void requireApartFromAllRead(const Model& source, const EditedModel& edited, const fs::path& output) {
    requireApartFromSource(source.container, output);
    requireApartFromInputs(edited.inputs, output);
    for (const Container& other : edited.otherSources) {
        requireApartFromSource(other, output);
        if (wouldShadowSource(other, output)) {
            failAt(output, "it would be loaded instead of the weights of {}; choose another name or folder.",
                   other.path.string());
        }
    }
}

} // namespace

Outcome writeExport(Job& job, const Model& source, const ExportPlan& plan, const fs::path& output, bool replace) {
    requireApartFromAllRead(source, plan.edited, output);
    if (plan.mmproj) {
        requireApartFromAllRead(source, plan.edited, mmprojPathFor(output));
    }
    const bool isPlainCopy = !source.translation && source.container.components.empty() && plan.edited.names.empty() &&
                             std::ranges::equal(plan.edited.model.weights, source.weights, std::not_fn(isEdited));
    if (!isPlainCopy && wouldShadowSource(source.container, output)) {
        failAt(output, "it would be loaded instead of the source's own weights; choose another name or folder.");
    }
    try {
        const auto write = plan.format().isFolder() ? writeFolder : plan.mmproj ? writeWithMmproj : writeSingleFile;
        return write(job, source, plan, output, replace);
    } catch (const fs::filesystem_error& error) {
        failAt(error.path1().empty() ? output : error.path1(),
               "the export failed here ({}); check the permissions, or choose another place.",
               lowerCase(error.code().message()));
    }
}

void dumpWeight(Job& job, const Model& model, const Weight& weight, const fs::path& output, bool replace) {
    requireApartFromSource(model.container, output);
    if (lowerCase(output.extension().string()) != ".npy" && targetNamedBy(output) != Target::Folder) {
        fail<UsageError>("{}: a tensor is written in NumPy's format; end the name in .npy.", output.string());
    }
    requireWritableFile(output, replace);
    const DType stored = weight.values->dtype();
    const TensorPtr values =
        isFloat(stored) && stored != DType::F64 ? castTensor(weight.values, DType::F32) : weight.values;
    const Reader reader = values->prepare(job);
    const std::string header = npyHeader(values->dtype(), values->shape());
    Staging staging(output, Staging::Kind::File);
    requireFreeSpace(staging.path(), values->bytes());
    const OutputFile file(staging.path(), output);
    const int64_t size = bytesOf(values->dtype());
    job.forEach(chunkCount(values->elements()), [&](int64_t chunk) {
        const Range range = chunkRange(values->elements(), chunk);
        const Scratch elements(range.count * size);
        reader.values(range, elements.data());
        file.write(std::ssize(header) + range.first * size, elements.data(), range.count * size);
    });
    verifyEntriesRead(job, model.container);
    file.write(0, header);
    staging.commit(replace);
}

} // namespace ws
