#pragma once

// Which of the files in a model's folder belong to the model. People upload exported folders, so the rest never
// travels.

#include "formats/checkpoint.h"

namespace ws {

using SideFiles = std::map<std::string, SideFile>;

/// The subfolders that loaders read: that of the chat templates, and the stages that a sentence-transformers model
/// lists. They are relative to `folder`, and may be missing.
std::vector<std::string> modelSubfoldersOf(const fs::path& folder);

/// Whether a loader would read this file, given by its path within a model's folder or one of those subfolders.
bool isLoadedFile(const fs::path& relative);

/// Whether it is the model's card or licence, and not a link to some other file.
bool isModelDocument(const std::string& name, const SideFile& file);

/// Its config, tokenizer and processor files, its stages, the code that those name, its card and its licence.
SideFiles ownSideFiles(const Container& container);

/// What else its folder holds, besides its weights and `written`. A subfolder's name ends in a slash.
std::vector<std::string> otherNamesInFolder(const Container& container, const SideFiles& written);

} // namespace ws
