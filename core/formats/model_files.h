#pragma once

// Which of the files in a model's folder belong to the model. People upload exported folders, so the rest never
// travels.

#include "formats/checkpoint.h"

namespace ws {

using SideFiles = std::map<std::string, SideFile>;

/// The subfolders that loaders read: that of the chat templates, and the components that a pipeline
/// lists. They are relative to `folder`, and may be missing.
std::vector<std::string> modelSubfoldersOf(const fs::path& folder);

/// The components that a diffusers folder lists, each with its class.
std::map<std::string, std::string> pipelineClassesOf(const fs::path& folder);

/// The subfolder that holds the tensor of this name. Empty for a tensor of the main weights.
std::string_view componentFolderOf(const Container& container, std::string_view name);

/// Whether a loader would read this file, given by its path within a model's folder or one of those subfolders.
bool isLoadedFile(const fs::path& relative);

/// Whether it is the model's card or licence, and not a link to some other file.
bool isModelDocument(const std::string& name, const SideFile& file);

/// Its config, tokenizer and processor files, its components, the code that those name, its card and its licence.
SideFiles ownSideFiles(const Container& container);

/// What else its folder holds, besides its weights and `written`. A subfolder's name ends in a slash.
std::vector<std::string> otherNamesInFolder(const Container& container, const SideFiles& written);

} // namespace ws
