#include "analysis/health/checks.h"

#include "formats/blobs.h"
#include "formats/zip/checksum.h"

namespace ws::health {
namespace {

/// Runs `verify` for each index, and makes a finding of each failure.
Findings failuresOf(const Job& job, size_t count, const std::function<void(size_t)>& verify) {
    std::vector<std::string> errors(count);
    job.forEach(static_cast<int64_t>(count), [&](int64_t index) {
        try {
            verify(static_cast<size_t>(index));
        } catch (const FileChanged&) {
            throw;
        } catch (const Error& error) {
            errors[static_cast<size_t>(index)] = error.what();
        }
    });
    std::erase(errors, "");
    std::ranges::sort(errors);
    Findings findings;
    for (std::string& error : errors) {
        findings.push_back({Severity::Error, std::move(error)});
    }
    return findings;
}

/// Each file of the model that is named by its SHA-256, with that digest.
std::vector<std::pair<fs::path, std::string>> blobsOf(const Container& container) {
    std::vector<std::pair<fs::path, std::string>> blobs;
    const auto add = [&](const fs::path& path) {
        if (std::string digest = promisedSha256(path); !digest.empty()) {
            blobs.emplace_back(path, std::move(digest));
        }
    };
    for (const InputFilePtr& file : container.weightFiles) {
        add(file->path());
    }
    for (const auto& [name, side] : container.sideFiles) {
        add(side.source);
    }
    add(container.shardIndex);
    return blobs;
}

Findings findWrongBlobs(Job& job, const Container& container) {
    const auto blobs = blobsOf(container);
    int64_t bytes = 0;
    for (const auto& blob : blobs) {
        std::error_code unreadable; // Reading it reports the cause.
        const uintmax_t size = fs::file_size(blob.first, unreadable);
        bytes += unreadable ? 0 : static_cast<int64_t>(size);
    }
    job.beginStage("Checking the downloads", bytes);
    return failuresOf(job, blobs.size(), [&](size_t index) {
        const auto& [path, digest] = blobs[index];
        if (sha256Of(job, InputFile(path)) != digest) {
            failAt(path,
                   "it was damaged or edited after its download, since its SHA-256 is not the {} that it is "
                   "stored under; download it again.",
                   digest);
        }
    });
}

} // namespace

Findings findWrongChecksums(Job& job, const Container& container) {
    // The checks of the values have verified most entries already.
    const auto& entries = container.checksummed;
    Findings findings = failuresOf(job, entries.size(), [&](size_t index) { entries[index]->verify(job); });
    std::ranges::move(findWrongBlobs(job, container), std::back_inserter(findings));
    return findings;
}

} // namespace ws::health
