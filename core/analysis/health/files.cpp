#include "analysis/health/checks.h"

#include "formats/folder_names.h"
#include "formats/format.h"

#include <set>

namespace ws::health {
namespace {

/// The PyTorch files in a model's folder that were not opened with it. Loaders and trainers unpickle those too.
std::vector<fs::path> picklesBeside(const Container& container) {
    std::set<fs::path> own;
    for (const InputFilePtr& file : container.weightFiles) {
        own.insert(file->path().filename());
    }
    const fs::path folder = folderOf(container.weightFiles.front()->path());
    std::vector<fs::path> paths;
    for (const std::string& name : container.isFolder ? namesIn(folder) : std::vector<std::string>()) {
        if (isOneOf(lastPart(name), {"bin", "pt", "pth", "ckpt", "pkl"}) && !own.contains(name) &&
            !fs::is_directory(folder / name)) {
            paths.push_back(folder / name);
        }
    }
    return paths;
}

void reportImports(const std::vector<PickleImport>& imports, Findings& findings) {
    std::map<std::pair<std::string, bool>, std::vector<std::string>> groups;
    for (const PickleImport& import : imports) {
        groups[{import.file, import.runsCode}].push_back(import.name);
    }
    for (const auto& [group, names] : groups) {
        const auto& [file, runsCode] = group;
        findings.push_back(
            runsCode
                ? Finding{Severity::Error,
                          fmt::format("Loading the pickle in {} with PyTorch would run code: {}. Nothing was run here.",
                                      file, join(names, ", "))}
                : Finding{Severity::Warning,
                          fmt::format("Loading the pickle in {} with PyTorch would import {}, and run their code.",
                                      file, listSome(names))});
    }
}

} // namespace

Findings findCode(Job& job, const Ward& ward) {
    Findings findings;
    reportImports(ward.model.container.imports, findings);
    for (const fs::path& path : picklesBeside(ward.model.container)) {
        Checkpoint beside;
        try {
            readWeightFile(job, path, beside);
        } catch (const Error& error) {
            findings.push_back(
                {Severity::Warning, fmt::format("A file beside the weights is unchecked. {}", error.what())});
        }
        reportImports(beside.container.imports, findings);
    }
    return findings;
}

Findings findFaultsOfFiles(Job& /*job*/, const Ward& ward) {
    Findings findings;
    for (const std::string& damage : ward.model.container.damage) {
        findings.push_back({Severity::Error, damage});
    }
    for (const std::string& warning : ward.model.container.warnings) {
        // The check of pickles says this more exactly.
        if (!warning.ends_with("Nothing was run here.")) {
            findings.push_back({Severity::Warning, warning});
        }
    }
    return findings;
}

Findings findBrokenOptimizer(Job& job, const Ward& ward) {
    Findings findings;
    for (const fs::path& path : picklesBeside(ward.model.container)) {
        const std::string file = path.filename().string();
        Checkpoint optimizer;
        if (!contains(file, "optim") || !readFileOfSet(job, path, optimizer)) {
            continue;
        }
        job.beginStage("Checking the optimizer", std::ssize(optimizer.tensors));
        for (const StoredTensor& tensor : optimizer.tensors) {
            job.advance(1);
            if (!tensor.values->whyUnreadable().empty()) {
                continue;
            }
            const Weight weight{tensor.name, tensor.name, Role::Optimizer, tensor.values, tensor.values};
            for (Finding& finding : findNonFinite(job, {weight, statisticsOf(job, *tensor.values)})) {
                finding.tensor = file + ":" + tensor.name;
                findings.push_back(std::move(finding));
            }
        }
    }
    return findings;
}

} // namespace ws::health
