#include "analysis/health/checks.h"

#include "base/paths.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/pytorch/globals.h"

#include <set>

namespace ws::health {
namespace {

std::vector<fs::path> picklesIn(const fs::path& folder) {
    std::vector<fs::path> paths;
    for (const std::string& name : namesIn(folder)) {
        if (isOneOf(lastPart(name), {"bin", "pt", "pth", "ckpt", "pkl"}) && !isFolder(folder / name)) {
            paths.push_back(folder / name);
        }
    }
    return paths;
}

/// The PyTorch files in a model's folder that were not opened with it. Loaders and trainers unpickle those too.
std::vector<fs::path> picklesBeside(const Container& container) {
    if (!container.isFolder) {
        return {};
    }
    std::set<fs::path> own;
    for (const InputFilePtr& file : container.weightFiles) {
        own.insert(folderOf(file->path()) / file->path().filename());
    }
    std::vector<fs::path> paths = picklesIn(folderOf(container.weightFiles.front()->path()));
    std::erase_if(paths, [&](const fs::path& path) { return own.contains(path); });
    return paths;
}

/// Every checkpoint of transformers' Trainer has these. A getattr that runs no code names a member of an enum.
bool areTrainersSettings(const std::string& file, const std::vector<std::string>& names) {
    return file == "training_args.bin" && std::ranges::all_of(names, [](const std::string& name) {
               return isOneOf(name, {"builtins.getattr", "__builtin__.getattr"}) ||
                      isOneOf(name.substr(0, name.find('.')), {"transformers", "accelerate", "trl", "peft"});
           });
}

void reportImports(const std::vector<PickleImport>& imports, Findings& findings) {
    std::map<std::pair<std::string, bool>, std::vector<std::string>> groups;
    for (const PickleImport& import : imports) {
        groups[{import.file, import.runsCode}].push_back(import.name);
    }
    for (const auto& [group, names] : groups) {
        const auto& [file, runsCode] = group;
        if (runsCode) {
            findings.push_back({Severity::Error, fmt::format("Unpickling {} would run code: {}. Nothing was run here.",
                                                             file, join(names, ", "))});
        } else if (areTrainersSettings(file, names)) {
            findings.push_back(
                {Severity::Info, fmt::format("Unpickling {} would import the trainer's classes.", file)});
        } else {
            findings.push_back({Severity::Warning, fmt::format("Unpickling {} would import {}, and run their code.",
                                                               file, listSome(names))});
        }
    }
}

/// torch.load runs a plain pickle before it notices that the file is not one of its own.
std::vector<PickleImport> importsOfPlainPickle(const fs::path& path) {
    try {
        const Pickle pickle(pickleAt(InputFile(path), 0), path);
        Container container;
        warnOfUnusualGlobals({&pickle}, path, container);
        return container.imports;
    } catch (const Error&) {
        return {};
    }
}

void checkPickle(Job& job, const fs::path& path, Findings& findings) {
    Checkpoint checkpoint;
    std::vector<PickleImport>& imports = checkpoint.container.imports;
    try {
        readWeightFile(job, path, checkpoint);
    } catch (const Error& error) {
        imports = imports.empty() ? importsOfPlainPickle(path) : imports;
        if (std::ranges::none_of(imports, &PickleImport::runsCode)) {
            findings.push_back(
                {Severity::Warning, fmt::format("A file beside the weights is not fully checked. {}", error.what())});
        }
    }
    reportImports(imports, findings);
}

Findings checkOptimizerState(Job& job, const Weight& weight) {
    try {
        return findNonFinite(job, {weight, statisticsOf(job, *weight.values)});
    } catch (const FileChanged&) {
        throw;
    } catch (const Error& error) {
        return {{.severity = Severity::Error, .message = error.what(), .check = "file"}};
    }
}

} // namespace

Findings findCode(Job& job, const HealthContext& context) {
    Findings findings;
    reportImports(context.model.container.imports, findings);
    for (const fs::path& path : picklesBeside(context.model.container)) {
        checkPickle(job, path, findings);
    }
    return findings;
}

Findings findFaultsOfFiles(Job& job, const HealthContext& context) {
    Findings findings = findWrongChecksums(job, context.model.container);
    for (const std::string& damage : context.model.container.damage) {
        findings.push_back({Severity::Error, damage});
    }
    for (const std::string& warning : context.model.container.warnings) {
        // The check of pickles reports the same problem in more detail.
        if (!warning.ends_with("Nothing was run here.")) {
            findings.push_back({Severity::Warning, warning});
        }
    }
    return findings;
}

Findings findBrokenOptimizer(Job& job, const HealthContext& context) {
    Findings findings;
    for (const fs::path& path : picklesBeside(context.model.container)) {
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
            for (Finding& finding : checkOptimizerState(job, weight)) {
                finding.tensor = file + ":" + tensor.name;
                findings.push_back(std::move(finding));
            }
        }
    }
    return findings;
}

} // namespace ws::health

std::vector<ws::Finding> ws::findCodeAt(Job& job, const fs::path& path) {
    std::vector<Finding> findings;
    for (const fs::path& file : isFolder(path) ? health::picklesIn(path) : std::vector{path}) {
        health::checkPickle(job, file, findings);
    }
    std::erase_if(findings, [](const Finding& finding) { return finding.severity != Severity::Error; });
    for (Finding& finding : findings) {
        finding.check = "pickle";
    }
    return findings;
}
