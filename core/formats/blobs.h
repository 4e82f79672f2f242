#pragma once

// Hugging Face's cache and Ollama's store name a file by the SHA-256 of its content.

#include "base/file.h"
#include "base/job.h"

namespace ws {

/// The digest, in hexadecimal, that the file's name or a link on the way to it promises. Empty if none does.
std::string promisedSha256(fs::path path);

/// Advances the job by each byte that it reads.
std::string sha256Of(Job& job, const InputFile& file);

} // namespace ws
